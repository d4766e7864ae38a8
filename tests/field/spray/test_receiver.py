import re

from hypothesis import given
from hypothesis import strategies as st

from mmagri.field.spray.receiver import ValveReceiver
from mmagri.field.spray.valve_frames import LineDecoder, ValveFrame

FRAME = ValveFrame(bank=0, sequence=7, timeout_s=0.2, open_mask=0b1000_0000_0101)


def compute_crc(data):
    """CRC-16/CCITT-FALSE, bit by bit."""
    crc = 0xFFFF
    for byte in data:
        crc ^= byte << 8
        for _ in range(8):
            crc = (crc << 1 ^ (0x1021 if crc & 0x8000 else 0)) & 0xFFFF
    return crc


def test_frame_matches_the_specification(pytestconfig):
    assert compute_crc(b'123456789') == 0x29B1
    body = bytes([0, 7, 20, 0x05, 0x08, 0])
    assert FRAME.to_payload() == body + compute_crc(body).to_bytes(2)
    page = (pytestconfig.rootpath / 'docs/valve_frames.md').read_bytes()
    assert re.findall(rb'^:\w+\n', page, re.M) == [FRAME.to_line()]


def test_every_single_bit_error_is_detected():
    payload = int.from_bytes(FRAME.to_payload())
    assert ValveFrame.from_payload(FRAME.to_payload()) == FRAME
    assert not any(ValveFrame.from_payload((payload ^ 1 << bit).to_bytes(8)) for bit in range(64))


@given(st.binary(max_size=17), st.integers(1, 40))
def test_lines_are_decoded_once_among_noise_in_chunks_of_any_size(noise, chunk_size):
    data, decoder = (noise + FRAME.to_line()[:9] + FRAME.to_line()) * 3, LineDecoder()
    chunks = [data[start : start + chunk_size] for start in range(0, len(data), chunk_size)]
    assert [payload for chunk in chunks for payload in decoder.decode_payloads(chunk)] == [FRAME.to_payload()] * 3


def test_repeated_frames_and_other_banks_do_not_keep_a_valve_open():
    switches = []
    receiver = ValveReceiver(lambda *switch: switches.append(switch))
    for time_s, bank, sequence, mask in [(0, 1, 0, 0b01), (0.1, 1, 1, 0b11), (0.2, 1, 1, 0b11), (0.25, 0, 2, 0)]:
        receiver.receive_payload(ValveFrame(bank, sequence, 0.2, mask).to_payload(), time_s)
    receiver.close_expired_banks(0.299)
    assert switches == [(25, True)]  # nozzle 24 was never shown as closed
    receiver.close_expired_banks(0.301)
    assert switches == [(25, True), (25, False)]
