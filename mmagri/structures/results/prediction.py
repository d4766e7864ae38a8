"""The results of ``mmagri predict``."""

from mmagri.structures.results import Result


class DetectionRecord(Result):
    """One detected object.

    Attributes:
        class_: The class name. Its JSON key is ``class``.
        score: From 0 to 1.
        box_xyxy: Left, top, right and bottom, in pixels of the EXIF-oriented image.
    """

    class_: str
    score: float
    box_xyxy: list[float]


class PredictionRecord(Result):
    """The detections in one image or video frame.

    Attributes:
        file: The path of the image or video, or the name of the frame source, such as ``camera 0``.
        frame: The zero-based frame index. Absent for an image.
        time_s: Seconds since the first frame. Absent for an image.
        width: Of the EXIF-oriented image, in pixels.
        height: Of the EXIF-oriented image, in pixels.
        tile_size: The model's tile size in image pixels; absent if the whole image was resized to its input.
        detections: In descending order of score.
    """

    file: str
    frame: int | None = None
    time_s: float | None = None
    width: int
    height: int
    tile_size: int | None = None
    detections: list[DetectionRecord]
