import numpy as np
import pytest
import torch

from gesturezoo.inference.placement import posterior, training
from gesturezoo.inference.placement.descriptors import descriptors, moments, scales
from tests import toys, worn


def prepared(name, data):
    sensor, frames = toys.part("sensor", name), worn.tensors(data)
    [symmetry] = sensor.symmetries(sensor.fit(frames, worn.CHANNELS[name], None, None))
    return symmetry, moments(frames, symmetry.channels)


def test_placed_moments_describe_a_sequence_as_its_placed_frames_do():
    X = worn.movements("imu").sequences[:5]
    symmetry, found = prepared("imu", X)
    matrix, usual = symmetry.candidates[30] @ symmetry.refinements[0][1], scales(found, symmetry.candidates)
    direct = torch.cat([moments([x @ matrix.T], symmetry.channels) for x in worn.tensors(X)])
    torch.testing.assert_close(
        *(descriptors(m, usual, by[None, None]) for m, by in ((found, matrix), (direct, symmetry.candidates[0])))
    )


def test_so_do_those_of_many_electrodes_which_have_no_covariances():
    X = worn.tensors(np.random.default_rng(0).lognormal(size=(3, 9, 16)))
    sensor = toys.part("sensor", "armband")
    [ring] = sensor.symmetries(sensor.fit(X, None, None, None))
    found, direct = (moments([x @ matrix.T for x in X], ring.channels) for matrix in ring.candidates[[0, 21]])
    sizes = scales(found, ring.candidates)
    torch.testing.assert_close(
        descriptors(found, sizes, ring.candidates[None, 21:22]), descriptors(direct, sizes, ring.candidates[None, :1])
    )


@pytest.mark.parametrize("usual", [0.5, 0.001])
def test_a_sessions_posterior_is_that_of_enumeration(usual):
    data = worn.movements("armband")
    symmetry, found = prepared("armband", data.sequences)
    y = torch.arange(len(data)) % 4
    model, _ = training.fit(symmetry, found, y, 4, np.arange(len(data)) // 16, usual)
    noise, classes = worn.tensors(np.random.default_rng(0).lognormal(size=(3, 20, 6))), torch.eye(3, 4).softmax(1)
    log_joint = model.prior.log()
    for x, own in zip(noise, classes, strict=True):
        each = torch.cat([moments([x @ matrix.T], symmetry.channels) for matrix in symmetry.candidates])
        q = (posterior.SHARPNESS * model.density.log_density(each, symmetry.candidates[None, :1])[:, 0]).softmax(0)
        log_joint = log_joint + (q @ own).log() / (1 + 2 * posterior.CORRELATION)
    belief = model.infer(moments(noise, symmetry.channels), classes)
    order = [
        next(k for k, one in enumerate(symmetry.candidates) if one.equal(m))
        for m in symmetry.candidates @ belief.matrix
    ]
    torch.testing.assert_close(belief.probs, log_joint.softmax(0)[order], atol=2e-3, rtol=0)
    assert belief.probs.argmax() == 0 and belief.probs[0] < 0.99 and (usual == 0.5 or order[0] != 0)


@pytest.mark.parametrize("agreeing", [0, 3])
def test_training_people_are_brought_to_one_placement_and_it_is_the_commonest(agreeing):
    data, rng = worn.movements("imu", "abcde"), np.random.default_rng(1)
    angles = np.r_[rng.uniform(-180, 180, (5 - agreeing, 3)), np.zeros((agreeing, 3))]
    who = np.arange(len(data)) // 16
    symmetry, found = prepared(
        "imu", [worn.turned(x, "xyz", angles[g]) for x, g in zip(data.sequences, who, strict=True)]
    )
    _, beliefs = training.fit(symmetry, found, torch.arange(len(data)) % 4, 4, who, usual=0.8)
    left = [
        worn.turned(np.eye(6), "xyz", own) @ belief.matrix.numpy().T
        for own, belief in zip(angles, beliefs, strict=True)
    ]
    assert np.abs(left - (np.eye(6) if agreeing else left[0])).max() < 0.3
