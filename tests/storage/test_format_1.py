"""A second reader, written from docs/format_1.md, gets the same results from the saved files."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline
from scipy.special import expit, logit, softmax
from storage_support import FILES, SAVED, rows, task_of

import tidyuq as tq


def of_type(*types):
    return [name for name, file in FILES.items() if file["type"] in types]


def spline(m, s, straight):
    cubic = CubicSpline(m["x"], m["y"], bc_type="natural")
    inside = np.clip(s, m["x"][0], m["x"][-1])
    return cubic(inside) + straight * (s - inside) * cubic(inside, 1)


def venn_abers(m, s):
    p0 = np.take(m["lower"]["values"], (m["lower"]["edges"] <= s[:, None]).sum(axis=1))
    p1 = np.take(m["upper"]["values"], (m["upper"]["edges"] < s[:, None]).sum(axis=1))
    return p1 / (1 - p0 + p1)


def against_rest(m, s):
    values = np.transpose([mapped(one, own) for one, own in zip(m["maps"], s.T, strict=True)])
    return values / values.sum(axis=1, keepdims=True)


def mapped(m, s):
    p = np.clip(s, m["clip"][0], 1 - m["clip"][1]) if m.get("clip") else None
    logs = np.log(np.maximum(s, m["floor"])) if m.get("floor") else s
    return {
        "constant": lambda: np.full(len(s), m["value"]),
        "polyline": lambda: np.interp(s, m["x"], m["y"]),
        "line": lambda: m["intercept"] + m["slope"] * s,
        "spline": lambda: spline(m, s, straight=True),
        "logistic": lambda: expit(m["intercept"] + m["slope"] * s),
        "beta": lambda: expit(m["c"] + m["a"] * np.log(p) - m["b"] * np.log(1 - p)),
        "logistic_spline": lambda: expit(spline(m, s if p is None else logit(p), straight=False)),
        "venn_abers": lambda: venn_abers(m, s),
        "against_rest": lambda: against_rest(m, s),
        "softmax": lambda: softmax(m["intercepts"] + logs @ np.transpose(m["slopes"]), axis=1),
        "temperature": lambda: softmax(logs / m["temperature"], axis=1),
    }[m["type"]]()


def scores_and_outputs(given, data):
    if given["type"] == "numbers":
        return data[given["column"]].to_numpy(), given["column"]
    columns = dict(zip(given["classes"], given["columns"], strict=True))
    if len(columns) > 2:
        return data[given["columns"]].to_numpy(), [f".pred_{name}" for name in columns]
    event, other = (columns[name] for name in sorted(columns, key=lambda c: c != given["event"]))
    if given["type"] == "probabilities":
        return data[event].to_numpy(), event
    margin = (data[event] if event else 0) - (data[other] if other else 0)
    return margin.to_numpy(), f".pred_{given['event']}"


@pytest.mark.parametrize("name", [one for one in of_type("calibrator") if FILES[one]["groups"]])
def test_maps_are_as_documented(name):
    file, data = FILES[name], rows(task_of(name), 600, seed=3)
    ours = tq.load(SAVED / f"{name}.json").predict(data)
    for group in file["groups"]:
        own = (data[file["by"]] == group["key"]).all(axis=1)
        scores, outputs = scores_and_outputs(file["input"], data[own])
        assert_allclose(ours.loc[own, outputs], mapped(group["map"], scores), atol=1e-9)


def share(seed, probabilities):
    state = int(np.random.SeedSequence(seed, spawn_key=(3,)).generate_state(1)[0]) >> 1
    for p in probabilities:
        state ^= int(np.float32(p).view(np.uint32))
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            state = state * multiplier % 2**64
            state ^= state >> 31
    return state / 2**64


def set_score(file, row, p):
    if file["score"] == "lac":
        return -p
    u = 0 if file["seed"] is None else share(file["seed"], row)
    beyond = max(1 + (row > p).sum() - file["unpenalized"], 0)
    return -(row[row <= p].sum() - u * p) / row.sum() + file["penalty"] * beyond


@pytest.mark.parametrize("name", of_type("prediction_sets"))
def test_sets_are_as_documented(name):
    file, data = FILES[name], rows(task_of(name), 300, seed=3)
    classes = file["input"]["classes"]
    cuts = [one[-(-4 * (len(one) + 1) // 5) - 1] for one in file["scores"]]
    cuts = np.broadcast_to(cuts, len(classes)) + 1e-12
    expected = [
        tuple(
            c
            for c, p, cut in zip(classes, row, cuts, strict=True)
            if set_score(file, row, p) <= cut
        )
        for row in data[file["input"]["columns"]].to_numpy()
    ]
    assert list(tq.load(SAVED / f"{name}.json").predict(data, level=0.8)[".pred_set"]) == expected


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1.0, "1"),
        (0.1, "0.1"),
        (True, "True"),
        (pd.Timestamp("2024-01-31"), "2024-01-31"),
        (pd.Timestamp("2024-01-31 08:30"), "2024-01-31 08:30:00"),
    ],
)
def test_groups_are_spelt_as_documented(value, text, frame, tmp_path):
    path = tmp_path / "saved.json"
    group = {"key": [text], "map": {"type": "line", "intercept": 1, "slope": 2}}
    path.write_text(json.dumps(FILES["linear-numbers"] | {"by": ["g"], "groups": [group]}))
    assert list(tq.load(path).predict(frame({".pred": [3.0], "g": [value]}))[".pred"]) == [7]
