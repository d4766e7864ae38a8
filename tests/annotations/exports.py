"""One small dataset in the export layout of each labeling tool.

Image ``a`` has a crop and a weed, ``b`` a weed. If an export has a split, ``a`` is in train and ``b`` in val.
"""

import base64
import csv
import io
import json
import zlib

import cv2
import numpy as np

WIDTH, HEIGHT = 200, 100
BOXES = {'a': [('crop', 20, 10, 60, 50), ('weed', 100, 40, 180, 90)], 'b': [('weed', 40, 20, 80, 80)]}
IMAGE = object()


def render_soil(seed, width=WIDTH, height=HEIGHT):
    """Return an image with texture at several scales, unique to ``seed``."""
    rng = np.random.default_rng(seed)
    layers = [
        cv2.resize(rng.normal(size=(n, n, 3)), (width, height), interpolation=cv2.INTER_CUBIC) for n in (5, 14, 40)
    ]
    return (128 + 24 * sum(layers)).clip(0, 255).astype(np.uint8)


def write_export(root, files):
    """Write text, bytes, arrays, and a unique image for each ``IMAGE``."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is IMAGE:
            content = render_soil(zlib.crc32(name.encode()))
        if isinstance(content, np.ndarray):
            content = cv2.imencode(path.suffix.lower(), content)[1].tobytes()
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def build_yolo(key, names=('crop', 'weed')):
    return ''.join(
        f'{names.index(name)} {(x1 + x2) / 400} {(y1 + y2) / 200} {(x2 - x1) / 200} {(y2 - y1) / 100}\n'
        for name, x1, y1, x2, y2 in BOXES[key]
    )


def build_coco(keys, ids=None, file_name='{}.jpg', categories=(), **extra):
    ids = ids or {'crop': 1, 'weed': 2}
    boxes = [(image, *box) for image, key in enumerate(keys) for box in BOXES[key]]
    return json.dumps(
        {
            'images': [
                dict(id=i, file_name=file_name.format(key), width=200, height=100) for i, key in enumerate(keys)
            ],
            'annotations': [
                dict(id=i, image_id=image, category_id=ids[name], bbox=[x1, y1, x2 - x1, y2 - y1], **extra)
                for i, (image, name, x1, y1, x2, y2) in enumerate(boxes)
            ],
            'categories': [*categories, *(dict(id=i, name=name, supercategory='plants') for name, i in ids.items())],
        }
    )


def build_voc(key, header='', object_xml='', origin=0, filename=None):
    objects = ''.join(
        f'<object><name>{name}</name>{object_xml}<bndbox><xmin>{x1 + origin}</xmin><ymin>{y1 + origin}</ymin>'
        f'<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n'
        for name, x1, y1, x2, y2 in BOXES[key]
    )
    size = '<size><width>200</width><height>100</height></size>'
    return f'<annotation><filename>{filename or key + ".jpg"}</filename>{header}{size}\n{objects}</annotation>'


def build_labelme(key, corners=2, **extra):
    shapes = [
        dict(label=name, shape_type='rectangle', points=[[x2, y2], [x1, y1], [x1, y2], [x2, y1]][:corners])
        for name, x1, y1, x2, y2 in BOXES[key]
    ]
    return json.dumps(dict(shapes=shapes, imagePath=f'{key}.jpg', imageWidth=200, imageHeight=100) | extra)


def build_via_regions(key, attributes):
    return [
        dict(
            shape_attributes=dict(name='rect', x=x1, y=y1, width=x2 - x1, height=y2 - y1),
            region_attributes=attributes(name),
        )
        for name, x1, y1, x2, y2 in BOXES[key]
    ]


def build_via(attributes):
    return {f'{key}.jpg1': dict(filename=f'{key}.jpg', regions=build_via_regions(key, attributes)) for key in BOXES}


def format_rows(template, keys='ab'):
    return ''.join(
        template.format(key=key, name=name, x1=x1, y1=y1, x2=x2, y2=y2, w=x2 - x1, h=y2 - y1, id=int(name == 'weed'))
        for key in keys
        for name, x1, y1, x2, y2 in BOXES[key]
    )


def build_label_studio_values(key):
    return [
        dict(x=x1 / 2, y=y1, width=(x2 - x1) / 2, height=y2 - y1, rotation=0, rectanglelabels=[name])
        for name, x1, y1, x2, y2 in BOXES[key]
    ]


def build_createml(key):
    shapes = [
        dict(label=name, coordinates=dict(x=(x1 + x2) / 2, y=(y1 + y2) / 2, width=x2 - x1, height=y2 - y1))
        for name, x1, y1, x2, y2 in BOXES[key]
    ]
    return json.dumps([dict(image=f'{key}.jpg', annotations=shapes)])


def build_supervisely(key):
    objects = [
        dict(classTitle=name, geometryType='rectangle', points=dict(exterior=[[x1, y1], [x2 - 1, y2 - 1]], interior=[]))
        for name, x1, y1, x2, y2 in BOXES[key]
    ]
    return json.dumps(dict(size=dict(height=100, width=200), tags=[], objects=objects))


def format_csv(rows, delimiter=','):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC, lineterminator='\n').writerows(rows)
    return buffer.getvalue()


def build_label_studio_table(delimiter):
    rows = [
        [
            1,
            1,
            f'/data/upload/1/0a1b2c3d-{key}.jpg',
            json.dumps([value | _SIZE for value in build_label_studio_values(key)]),
        ]
        for key in BOXES
    ]
    return format_csv([['annotation_id', 'annotator', 'image', 'label'], *rows], delimiter)


def build_images(a='a.jpg', b='b.jpg'):
    return {a: IMAGE, b: IMAGE}


def build_yolo_tree(a, b):
    return build_images(a.format('images') + '.jpg', b.format('images') + '.jpg') | {
        a.format('labels') + '.txt': build_yolo('a'),
        b.format('labels') + '.txt': build_yolo('b'),
    }


_NAMES = 'names: [crop, weed]\n'
_TREE = build_yolo_tree('{}/train/a', '{}/val/b')
_ROBOFLOW = build_images('train/a.jpg', 'valid/b.jpg')
_CVAT_BOX = '<box label="{name}" xtl="{x1}" ytl="{y1}" xbr="{x2}" ybr="{y2}"><attribute name="n">1</attribute></box>'
_CVAT_META = (
    '<meta><task><labels><label><name>weed</name></label><label><name>crop</name></label></labels></task></meta>'
)
_CVAT_TRACK = (
    '<track id="0" label="{name}"><box frame="{key}" outside="0" xtl="{x1}" ytl="{y1}" xbr="{x2}" ybr="{y2}"/>'
    '<box frame="2" outside="1" xtl="1" ytl="1" xbr="9" ybr="9"/></track>'
)
_DOTA_ROW = '{x1} {y1} {x2} {y1} {x2} {y2} {x1} {y2} {name} 0\n'
_DOTA_HEADER = 'imagesource:GoogleEarth\ngsd:0.146343590398\n'
_KITTI_ROW = '{name} 0.00 0 -1.57 {x1}.00 {y1}.00 {x2}.00 {y2}.00 1.65 1.67 3.64 -0.65 1.71 46.70 -1.59\n'
_VIA3_CSV_HEADER = (
    '# Exported using VGG Image Annotator\n'
    '# - spatial_coordinates of [2,10,20,50,80] denotes a rectangle (shape_id=2) of size 50x80 placed at (10,20)\n'
    '# ATTRIBUTE = {"1":{"aname":"plant","type":3,"options":{"0":"crop","1":"weed"}}}\n'
    '# CSV_HEADER = metadata_id,file_list,flags,temporal_coordinates,spatial_coordinates,metadata\n'
)
_VOC_PART = '<part><name>leaf</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></bndbox></part>'
_DEVKIT = '<source><database>The VOC2007 Database</database></source>'
_SIZE = dict(original_width=200, original_height=100)
_EMBEDDED = base64.b64encode(cv2.imencode('.jpg', np.zeros((HEIGHT, WIDTH), np.uint8))[1]).decode()
_PARENT = [dict(id=0, name='plants', supercategory='none')]
_TF_HEADER, _TF_ROW = (
    'filename,width,height,class,xmin,ymin,xmax,ymax\n\n',
    '{key}.jpg,200,100,{name},{x1},{y1},{x2},{y2}\n',
)

# Keys are FORMAT-TOOL, with the suffix "-split" if the export has a split.
EXPORTS = {
    'yolo-ultralytics-split': _TREE
    | {'set.yaml': 'path: .\ntrain: images/train\nval: images/val\ntest:\nnames:\n  1: weed\n  0: crop\n'},
    'yolo-yaml_lists-split': _TREE | {'data.yml': 'train: [images/train]\nval:\n  - images/val/\nnc: 2\n' + _NAMES},
    'yolo-yaml_in_subdirectory-split': _TREE
    | {'cfg/data.yaml': 'path: ..\ntrain: images/train\nval: images/val\n' + _NAMES},
    'yolo-windows_paths-split': _TREE
    | {'data.yaml': 'train: C:\\me\\images\\train\nval: C:\\me\\images\\valid\n' + _NAMES},
    'yolo-names_only_yaml-split': _TREE | {'data.yaml': _NAMES},
    'yolo-no_yaml-split': _TREE | {'classes.txt': 'crop\nweed\n'},
    'yolo-roboflow-split': build_yolo_tree('train/{}/a', 'valid/{}/b')
    | {'data.yaml': 'train: ../train/images\nval: ../valid/images\ntest: ../test/images\n' + _NAMES},
    'yolo-roboflow_darknet-split': _ROBOFLOW
    | {'train/a.txt': build_yolo('a'), 'valid/b.txt': build_yolo('b')}
    | dict.fromkeys(('train/_darknet.labels', 'valid/_darknet.labels'), 'crop\nweed'),
    'yolo-roboflow_keras-split': _ROBOFLOW
    | {'train/_annotations.txt': 'a.jpg' + format_rows(' {x1},{y1},{x2},{y2},{id}', 'a')}
    | {'valid/_annotations.txt': 'b.jpg' + format_rows(' {x1},{y1},{x2},{y2},{id}', 'b')}
    | dict.fromkeys(('train/_classes.txt', 'valid/_classes.txt'), 'crop\nweed'),
    'dota-roboflow_v5_obb-split': build_images('train/images/a.jpg', 'valid/images/b.jpg')
    | {'train/labelTxt/a.txt': format_rows(_DOTA_ROW, 'a'), 'valid/labelTxt/b.txt': format_rows(_DOTA_ROW, 'b')}
    | {'data.yaml': 'path: ../datasets/roboflow\ntrain: train/images\nval: valid/images\n' + _NAMES},
    'yolo-darknet-split': build_images('obj/a.jpg', 'obj/b.jpg')
    | {'obj/a.txt': build_yolo('a'), 'obj/b.txt': build_yolo('b'), 'obj.names': 'crop\nweed\n'}
    | {'obj.data': 'classes = 2\ntrain = data/train.txt\nvalid = data/test.txt\nnames = data/obj.names\nbackup = b/'}
    | {'train.txt': 'data/obj/a.jpg\n', 'test.txt': 'build/darknet/data/obj/b.jpg\n'},
    'yolo-cvat-split': build_images('obj_Train_data/a.jpg', 'obj_Validation_data/b.PNG')
    | {
        'obj_Train_data/a.txt': build_yolo('a'),
        'obj_Validation_data/b.txt': build_yolo('b'),
        'obj.names': 'crop\nweed\n',
    }
    | {'obj.data': 'classes = 2\nTrain = data/Train.txt\nValidation = data/Validation.txt\nnames = data/obj.names\n'}
    | {'Train.txt': 'data/obj_Train_data/a.jpg\n', 'Validation.txt': 'data/obj_Validation_data/b.PNG\n'},
    'yolo-cvat_ultralytics-split': _TREE
    | {'data.yaml': 'path: .\nTrain: Train.txt\nValidation: Validation.txt\n' + _NAMES}
    | {'Train.txt': 'data/images/train/a.jpg', 'Validation.txt': 'data/images/val/b.jpg'},
    'yolo-lists_without_yaml-split': build_yolo_tree('{}/a', '{}/b')
    | {'classes.txt': '0: crop\n1: weed', 'train.txt': './images/a.jpg', 'val.txt': 'D:\\old\\images\\b.jpg'},
    'yolo-labelstudio': build_images('images/a.jpg', 'images/b.jpg')
    | {
        'labels/0a1b2c3d-a.txt': build_yolo('a'),
        'labels/0a1b2c3e-b.txt': build_yolo('b'),
        'classes.txt': 'crop\nweed\n',
    }
    | {'notes.json': json.dumps({'categories': [{'id': 0, 'name': 'crop'}, {'id': 1, 'name': 'weed'}]})},
    'yolo-labelimg_batches': build_images('may/a.jpg', 'june/b.jpg')
    | {'may/a.txt': build_yolo('a'), 'may/classes.txt': 'crop\nweed\n', 'README.txt': 'Sesame, 2 3 4 5 leaves'}
    | {'june/b.txt': build_yolo('b', ('weed', 'crop')), 'june/classes.txt': 'weed\ncrop\n'},
    'coco-2017-split': build_images('train2017/a.jpg', 'val2017/b.jpg')
    | {'annotations/instances_train2017.json': build_coco('a'), 'annotations/instances_val2017.json': build_coco('b')}
    | {'annotations/person_keypoints_val2017.json': build_coco('b', {'crop': 2, 'weed': 1}).replace('weed', 'person')},
    'coco-roboflow-split': _ROBOFLOW
    | {'train/_annotations.coco.json': build_coco('a', categories=_PARENT)}
    | {'valid/_annotations.coco.json': build_coco('b', categories=_PARENT)},
    'coco-combined_and_per_split-split': build_images('images/a.jpg', 'images/b.jpg')
    | {'all.json': build_coco('ab'), 'train.json': build_coco('a'), 'val.json': build_coco('b')},
    'coco-cvat': build_images('images/default/a.jpg', 'images/default/b.jpg')
    | {'annotations/instances_default.json': build_coco('ab', attributes={'rotation': 0.0}, segmentation=[])},
    'coco-labelstudio': build_images('images/a.jpg', 'images/b.jpg')
    | {'result.json': build_coco('ab', {'crop': 0, 'weed': 1}, '../../label-studio/media/upload/1/0a1b2c3d-{}.jpg')},
    'voc-devkit-split': build_images('VOC2012/JPEGImages/a.jpg', 'VOC2012/JPEGImages/b.jpg')
    | {f'VOC2012/Annotations/{key}.xml': build_voc(key, _DEVKIT, _VOC_PART, origin=1) for key in BOXES}
    | {f'VOC2012/ImageSets/Main/{name}.txt': text for name, text in dict(train='a', val='b', trainval='a\nb').items()}
    | {'VOC2012/ImageSets/Main/weed_train.txt': 'b -1', 'VOC2012/ImageSets/Segmentation/val.txt': 'a'}
    | {'VOC2012/SegmentationClass/a.png': IMAGE},
    'voc-roboflow-split': _ROBOFLOW | {'train/a.xml': build_voc('a'), 'valid/b.xml': build_voc('b')},
    'voc-cvat': build_images('JPEGImages/a.jpg', 'JPEGImages/b.jpg')
    | {'Annotations/a.xml': build_voc('a'), 'Annotations/b.xml': build_voc('b'), 'ImageSets/Main/default.txt': 'a\nb\n'}
    | {'labelmap.txt': '# label:color_rgb:parts:actions\nbackground:0,0,0::\ncrop:1,2,3::\nweed:4,5,6::\n'},
    'voc-renamed': build_images()
    | {'a.xml': build_voc('a', filename='b.jpg'), 'b.XML': build_voc('b', filename='IMG_1.JPG')},
    'cvat-project-split': build_images('images/Train/a.jpg', 'images/Validation/b.jpg')
    | {
        'annotations.xml': f'<annotations>{_CVAT_META}'
        f'<image name="a.jpg" subset="Train" width="200" height="100"><tag label="wet"/>'
        f'{format_rows(_CVAT_BOX, "a")}</image>'
        f'<image name="b.jpg" subset="Validation" width="200" height="100">'
        f'{format_rows(_CVAT_BOX, "b")}</image></annotations>'
    },
    'cvat-video': build_images('images/frame_000000.PNG', 'images/frame_000001.PNG')
    | {
        'annotations.xml': f'<annotations>{_CVAT_META}{format_rows(_CVAT_TRACK)}</annotations>'.replace(
            '"a"', '"0"'
        ).replace('"b"', '"1"')
    },
    'labelme-same_directory': build_images() | {'a.json': build_labelme('a'), 'b.json': build_labelme('b')},
    'labelme-x_anylabeling': build_images('images/a.jpg', 'images/b.jpg')
    | {f'labels/{key}.json': build_labelme(key, 4, imagePath=f'..\\images\\{key}.jpg') for key in BOXES},
    'labelme-embedded': {f'{key}.json': build_labelme(key, imageData=_EMBEDDED) for key in BOXES},
    'via-export': build_images() | {'via_export_json.json': json.dumps(build_via(lambda name: {'plant': name}))},
    'via-project': build_images()
    | {
        'project.json': json.dumps(
            {
                '_via_img_metadata': build_via(lambda name: {'class': str(int(name == 'weed')), 'note': 'blurred'}),
                '_via_attributes': {'region': {'class': {'type': 'radio', 'options': {'0': 'crop', '1': 'weed'}}}},
            }
        )
    },
    'via-version_3': build_images()
    | {
        'project.json': json.dumps(
            {
                'attribute': {'1': {'aname': 'plant', 'options': {'0': 'crop', '1': 'weed'}}},
                'file': {key: {'fname': f'{key}.jpg'} for key in BOXES},
                'view': {key: {'fid_list': [key]} for key in BOXES},
                'metadata': {
                    key + name: dict(vid=key, z=[], xy=[2, x1, y1, x2 - x1, y2 - y1], av={'1': f'{name == "weed":d}'})
                    for key in BOXES
                    for name, x1, y1, x2, y2 in BOXES[key]
                },
            }
        )
    },
    'via-csv': build_images()
    | {
        'via.csv': 'filename,file_size,region_id,region_shape_attributes,region_attributes\n'
        + format_rows(
            '{key}.jpg,1,0,"{{""name"":""rect"",""x"":{x1},""y"":{y1},""width"":{w},""height"":{h}}}",'
            '"{{""plant"":""{name}""}}"\n'
        )
    },
    'via-cottonweed': build_images('weedImages/a.jpg', 'weedImages/b.jpg')
    | {
        f'annotation_VGG_json/{key}.json': json.dumps(
            {'via_1': dict(filename=f'{key}.jpg', regions=regions if len(regions) > 1 else regions[0])}
        )
        for key in BOXES
        for regions in [build_via_regions(key, lambda name: {'CottonWeed': {name: True}})]
    },
    'labelstudio-json': build_images()
    | {
        'project-1.json': json.dumps(
            [
                dict(
                    data={'image': f'/data/upload/1/0a1b2c3d-{key}.jpg'},
                    annotations=[dict(result=[_SIZE | dict(value=value) for value in build_label_studio_values(key)])],
                )
                for key in BOXES
            ]
        )
    },
    'labelstudio-json_min': build_images('my field/a.jpg', 'my field/b.jpg')
    | {
        'project-1.json': json.dumps(
            [
                dict(
                    image=f'/data/local-files/?d=my%20field/{key}.jpg',
                    annotation_id=1,
                    label=[_SIZE | value for value in build_label_studio_values(key)],
                )
                for key in BOXES
            ]
        )
    },
    'labelstudio-csv': build_images() | {'project-1.csv': build_label_studio_table(',')},
    'labelstudio-tsv': build_images() | {'project-1.tsv': build_label_studio_table('\t')},
    'via-version_3_csv': build_images()
    | {
        'via.csv': _VIA3_CSV_HEADER
        + format_rows('"1_{name}","[""{key}.jpg""]",0,"[]","[2,{x1},{y1},{w},{h}]","{{""1"":""{id}""}}"\n')
    },
    'supervisely-project-split': build_images('train/img/a.jpg', 'val/img/b.jpg')
    | {'train/ann/a.jpg.json': build_supervisely('a'), 'val/ann/b.jpg.json': build_supervisely('b')}
    | {'meta.json': json.dumps({'classes': [dict(title=name, shape='rectangle') for name in ('crop', 'weed')]})},
    'kitti-benchmark-split': build_images('training/image_2/a.png', 'training/image_2/b.png')
    | {f'training/label_2/{key}.txt': format_rows(_KITTI_ROW, key) for key in BOXES}
    | {f'training/calib/{key}.txt': 'P0:' + ' 7.215377e+02' * 12 + '\n' for key in BOXES}
    | {'ImageSets/train.txt': 'a\n', 'ImageSets/val.txt': 'b\n'},
    'kitti-tao': build_images('images/a.jpg', 'images/b.jpg')
    | {f'labels/{key}.txt': format_rows(_KITTI_ROW, key) for key in BOXES},
    'dota-benchmark-split': build_images('train/images/a.png', 'val/images/b.png')
    | {'train/labelTxt/a.txt': _DOTA_HEADER + format_rows(_DOTA_ROW, 'a')}
    | {'val/labelTxt/b.txt': format_rows(_DOTA_ROW, 'b'), 'val/meta/b.txt': _DOTA_HEADER},
    'createml-labelimg': build_images() | {'a.json': build_createml('a'), 'b.json': build_createml('b')},
    'csv-roboflow_tensorflow-split': _ROBOFLOW
    | {
        'train/_annotations.csv': _TF_HEADER + format_rows(_TF_ROW, 'a'),
        'valid/_annotations.csv': _TF_HEADER + format_rows(_TF_ROW, 'b'),
    },
    'csv-retinanet': build_images()
    | {'boxes.csv': format_rows('{key}.jpg,{x1},{y1},{x2},{y2},{name}\n'), 'classes.csv': 'crop,0\n'},
    'csv-makesense': build_images()
    | {
        'labels.csv': 'label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n'
        + format_rows('{name},{x1},{y1},{w},{h},{key}.jpg,200,100\n')
    },
    'csv-bbox_cell': build_images()
    | {
        'boxes.csv': 'image_id,width,height,bbox,label\n'
        + format_rows('{key},200,100,"[{x1}, {y1}, {w}, {h}]",{name}\n')
    },
    'csv-spreadsheet-split': build_images()
    | {
        'boxes.csv': '\ufeffTrial 7;;;;;;\r\n;;;;;;\r\nFile name;X min (px);Y min;X max;Y max;Species;Split\r\n'
        + format_rows('{key}.jpg;{x1},0;{y1},00;{x2};{y2};{name};train\r\n', 'a')
        + format_rows('{key}.jpg;{x1};{y1};{x2};{y2};{name};Validation\r\n', 'b')
    },
}


def build_yolo_files(count, directory='images', start=0):
    """Return a YOLO dataset of ``count`` unique images without a split. Every fourth has a weed."""
    files = {'classes.txt': 'crop\nweed\n'}
    for i in range(start, start + count):
        files |= {
            f'{directory}/{i}.jpg': render_soil(i, 128, 128),
            f'{directory}/{i}.txt': f'{int(i % 4 == 0)} .5 .5 .2 .2\n',
        }
    return files


EXPECTED_OBJECTS = list(BOXES.values())
YOLO_TREE = EXPORTS['yolo-ultralytics-split']
VAL_LABEL_FILE = 'labels/val/b.txt'
FLAT_YOLO = build_images() | {'a.txt': build_yolo('a'), 'b.txt': build_yolo('b'), 'classes.txt': 'crop\nweed'}
