from mmagri.field.spray.odometer import Odometer


def test_distance_integrates_speed_and_does_not_span_unknown_speed():
    odometer = Odometer()
    for time_s, speed_m_s in (0, 1), (1, 3), (2, 3):
        odometer.add_reading(time_s, speed_m_s)
    assert (odometer.distance_m, odometer.interpolate_distance(1.5)) == (5, 3.5)
    odometer.add_reading(3, float('nan'))
    odometer.add_reading(4, 3)
    assert odometer.interpolate_distance(2) is None
