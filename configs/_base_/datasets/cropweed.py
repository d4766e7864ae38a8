# Crop and weed detection data (Ravirajsinh Dabhi and Dhaval Makwana): 1,300 images of sesame and weeds.
data = 'data/cropweed'
default_data = dict(
    num_classes=2,
    where='Download https://www.kaggle.com/datasets/ravirajsinh45/crop-and-weed-detection-data-with-bounding-boxes '
    'and unpack it into data/cropweed.',
)
