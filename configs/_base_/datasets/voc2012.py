# Pascal VOC 2012: 5,717 training and 5,823 validation images.
data = 'data/VOCdevkit/VOC2012'
default_data = dict(
    num_classes=20,
    where='Unpack VOCtrainval_11-May-2012.tar from http://host.robots.ox.ac.uk/pascal/VOC/voc2012 into data/.',
)
