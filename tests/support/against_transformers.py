"""Holds the numpy reference to a transformers model on the same weights, level by level."""

import numpy as np
import torch


def assert_reference_matches(network, reference, ids, steering=None, steer_from=0):
    levels = [network.get_input_embeddings()(torch.tensor(ids))]

    def after_block(_block, _inputs, output):
        if steering is not None:
            output[0, steer_from:] += torch.from_numpy(steering[len(levels) - 1])
        levels.append(output[0].clone())

    for block in network.model.layers:
        block.register_forward_hook(after_block)
    logits = network(torch.tensor([ids])).logits[0, :, : reference.token_count]
    expected = torch.stack(levels, dim=1).numpy()

    residuals = reference.forward(ids, steering, steer_from)
    assert (np.linalg.norm(residuals - expected, axis=-1) / np.linalg.norm(expected, axis=-1)).max() < 1e-4
    np.testing.assert_allclose(reference.probabilities(residuals[:, -1]), logits.softmax(-1), atol=1e-4)
    lens = network.lm_head(network.model.norm(torch.from_numpy(expected[-1])))[:, : reference.token_count]
    ids, probs = reference.lens(residuals[-1])
    np.testing.assert_allclose(probs, lens.softmax(-1).topk(10).values, atol=1e-4)
    assert ids[:, 0].tolist() == lens.argmax(-1).tolist()
