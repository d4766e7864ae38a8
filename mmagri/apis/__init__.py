"""What Python users call. Each function imports its machinery when called, so importing this loads no torch."""

from mmagri.apis.analyze import analyze as analyze
from mmagri.apis.calibrate import calibrate as calibrate
from mmagri.apis.calibrate import capture_calibration_image as capture_calibration_image
from mmagri.apis.calibrate import measure_camera_delay as measure_camera_delay
from mmagri.apis.calibrate import write_calibration_board as write_calibration_board
from mmagri.apis.check import check as check
from mmagri.apis.convert import convert as convert
from mmagri.apis.count import count as count
from mmagri.apis.export import export as export
from mmagri.apis.flops import flops as flops
from mmagri.apis.generate import generate as generate
from mmagri.apis.map import map as map
from mmagri.apis.merge import merge as merge
from mmagri.apis.predict import load_model as load_model
from mmagri.apis.predict import predict as predict
from mmagri.apis.predict import predict_stream as predict_stream
from mmagri.apis.predict import to_supervision as to_supervision
from mmagri.apis.prelabel import prelabel as prelabel
from mmagri.apis.split import split as split
from mmagri.apis.spray import pulse_valves as pulse_valves
from mmagri.apis.spray import spray as spray
from mmagri.apis.spray import spray_scores as spray_scores
from mmagri.apis.study import study as study
from mmagri.apis.test import test as test
from mmagri.apis.train import train as train
