import itertools

import numpy as np
import pytest

import kstbayes as kb
from kstbayes.structures.prerequisites import Prerequisites
from tests.contract_models import MODELS
from tests.support import DENSE_Q, K9, K11, random_structure


def edges(figure):
    """The pairs of boxes that a line joins, from below."""
    ax = figure.axes[0]
    names = {
        tuple(box.get_bbox().get_points().mean(axis=0).round(6)): text.get_text()
        for box, text in zip(ax.patches, ax.texts, strict=False)
    }
    lines = [(tuple(line[0].round(6)), tuple(line[-1].round(6))) for line in ax.collections[0].get_segments()]
    onwards, found = dict(lines), set()
    for start, end in (line for line in lines if line[0] in names):
        while end not in names:
            end = onwards[end]
        found.add((names[start], names[end]))
    return found


def test_the_order_of_items_skills_and_levels():
    assert edges(kb.BLIM(K9).plot_order()) == {tuple(pair) for pair in ("ac", "bc", "ad", "bd", "ce")}
    hierarchy = [("s", "t"), ("t", "u"), ("s", "u"), ("v", "u")]
    twice = kb.Transition(kb.DINA(DENSE_Q, hierarchy), ["pre", "post"])
    assert edges(twice.plot_order("skills")) == {("s", "t"), ("t", "u"), ("v", "u")}
    assert edges(kb.PoLIM(K11).plot_order()) >= {("q3", "q5 ≥ 1"), ("q5 ≥ 1", "q5 = 2")}
    with pytest.raises(kb.InputError, match="no order to draw"):
        kb.IRT("abc").plot_order()
    with pytest.raises(kb.InputError, match="'items'"):
        kb.BLIM(K9).plot_order("skills")


@pytest.mark.parametrize("seed", range(30))
def test_the_order_is_the_surmise_relation_and_says_if_that_is_all(seed):
    structure = random_structure(np.random.default_rng(seed), 4)
    order = Prerequisites.of(structure)
    needs = order.before | np.eye(len(order.names), dtype=bool)
    pairs = {pair for p, q in np.argwhere(needs) for pair in itertools.product(order.names[p], order.names[q])}
    assert pairs == {*structure.prerequisites, *zip(structure.items, structure.items, strict=True)}
    assert order.is_complete == structure.is_quasi_ordinal


def test_profiles_stand_in_the_box_of_their_state():
    figure = kb.DINA(DENSE_Q).plot_classes()
    texts = [text.get_text() for text in figure.axes[0].texts]
    boxes = dict(zip(texts[:9], texts[9:18], strict=True))
    assert boxes["{a, b}"] == "{s, t}\n{s, t, w}" and len(boxes["{}"].split("\n")) == 8
    assert len(edges(figure)) == 11 and ("{a, b}", "{a, b, d}") in edges(figure)


@pytest.mark.parametrize("name", ["CBLIM", "polytomous CBLIM"])
def test_text_stays_text_and_in_its_box(name):
    for figure in (MODELS[name].plot_order(), MODELS[name].plot_order("skills"), MODELS[name].plot_classes()):
        figure.canvas.draw()
        ax = figure.axes[0]
        boxes = [box.get_window_extent() for box in ax.patches]
        assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))
        for box, text in zip([*boxes, *boxes, figure.bbox], ax.texts, strict=True):
            assert all(box.contains(*corner) for corner in text.get_window_extent().corners())
