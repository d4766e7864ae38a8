"""Images, rasters, video, atomic files and the cache."""
