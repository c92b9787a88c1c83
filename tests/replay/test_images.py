"""What the copies of recorded memory cost on the GPU, which a dictionary stands in for."""

import numpy as np

from passsearch.formats.blobs import BlobStore
from passsearch.formats.recording import Buffer
from passsearch.replay.floats import FloatRun
from passsearch.replay.images import Images


class Memory(dict):
    def allocate(self, size):
        return len(self) + 1

    def upload(self, address, data):
        self[address] = data.copy()

    def download(self, address, size):
        return self[address].copy()


def test_other_inputs_need_no_copy_of_the_recorded_ones(tmp_path):
    store, numbers = BlobStore(tmp_path, ""), np.arange(64, dtype=np.float32)
    buffer = Buffer(kind="device", address=4096, size=256, before=[store.put(numbers.tobytes())])
    runs = [FloatRun("f32", 0, 4, 64)]
    tight, roomy = Memory(), Memory()
    alone = Images(tight, store).input(buffer, runs, "scrambled")
    images = Images(roomy, store)
    recorded, beside = images.input(buffer, (), "recorded"), images.input(buffer, runs, "scrambled")
    assert len(tight) == 1
    assert tight[alone].tobytes() == roomy[beside].tobytes() != roomy[recorded].tobytes() == numbers.tobytes()
