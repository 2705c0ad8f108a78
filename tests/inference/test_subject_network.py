import torch

from gesturezoo.inference.subject_network import SubjectNetwork


def test_newcomers_are_recognised_and_so_are_the_others():
    centres = 1.5 * torch.randn(6, 20)

    def made_by(subject, n):
        return centres[subject] + torch.randn(n, 20)

    owners = torch.arange(4).repeat_interleave(40)
    trained = network = SubjectNetwork.fit(made_by(owners, 160), owners, 4)
    network = network.with_subjects([made_by(newcomer, 12) for newcomer in (4, 5)])
    for subject in range(6):
        assert (network.probs(made_by(subject, 100)).argmax(1) == subject).float().mean() > 0.75
    assert torch.equal(network.outputs[:, :4], trained.outputs) and len(trained.active) == 4


def test_a_subject_without_examples_gets_no_weight():
    network = SubjectNetwork.fit(torch.randn(5, 3), torch.zeros(5, dtype=torch.long), 1)
    assert network.with_subjects([torch.empty(0, 0)]).probs(torch.randn(4, 3)).tolist() == [[1, 0]] * 4


def test_more_newcomers_than_there_are_negatives_for_are_recognised():
    centres, owners = 3 * torch.randn(104, 20), torch.arange(4).repeat_interleave(40)
    network = SubjectNetwork.fit(centres[owners] + torch.randn(160, 20), owners, 4)
    network = network.with_subjects([centre + torch.randn(16, 20) for centre in centres[4:]])
    assert (network.probs(centres + torch.randn(104, 20)).argmax(1) == torch.arange(104)).float().mean() > 0.8
