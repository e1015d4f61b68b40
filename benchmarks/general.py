"""General models beside pytoulbar2, in its best setting for each model. Times include reading."""

import csv
import json
import subprocess
import sys
import time

import numpy as np
from harness import CORPUS, best_of, geometric_mean, once, run_sections, show, unpacked

import mrfsolve

MODELS = list(csv.DictReader((CORPUS / "map" / "reference.tsv").open(), delimiter="\t")) if CORPUS.is_dir() else []
ROUNDING = 1e-5  # toulbar2 works at a resolution of 1e-7 a table


def toulbar2(path, setting, seconds, fixed=None):
    """In a process of its own, since its options are global. Returns its time, labelling and whether it proved it."""
    command = [sys.executable, __file__, "--peer", json.dumps([str(path), setting, seconds, fixed])]
    return json.loads(subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1])


def _peer(path, setting, seconds, fixed):
    import pytoulbar2

    started = time.perf_counter()
    options = {"default": {}, "vac": {"vac": 1}, "vns": {"vns": -4}}[setting]
    problem = pytoulbar2.CFN(resolution=7, **options)
    if setting == "vac":
        problem.Option.FullEAC, problem.Option.VACthreshold, problem.Option.useRASPS = True, True, 1
    problem.Read(path)
    read = time.perf_counter() - started
    if fixed:
        node, label, labels = fixed
        problem.AddFunction([node], [1000 * (other != label) for other in range(labels)])
    found = problem.Solve(timeLimit=seconds) if seconds else None
    taken = time.perf_counter() - started
    is_proved = bool(found) and setting != "vns" and problem.Limit is None and taken < seconds
    print(json.dumps({"seconds": taken, "read": read, "labelling": found and found[0], "proved": is_proved}))


def energy_of(model, answer):
    return model.energy(answer["labelling"]) if answer["labelling"] else np.inf


def ours(path, seconds, threads):
    return once(lambda: mrfsolve.solve(mrfsolve.read(path), time_limit=seconds, threads=threads, min_marginals="none"))


def model_paths():
    for row in MODELS:
        path = unpacked(CORPUS / "map" / f"{row['name']}.xz")
        ours(path, 0.3, 2)  # loads the kernels
        yield row, path


def reading():
    """Large UAI files."""
    show("", "peer s", "ours s", "ratio")
    for name in ("pdb1kgn", "ImageAlignment_14", "wcsp_17", "rus_100_200_3_3"):
        path = unpacked(CORPUS / "map" / f"{name}.uai.xz")
        peer = min(toulbar2(path, "default", 0)["read"] for _ in range(3))
        ((taken, _),) = best_of(3, lambda path=path: mrfsolve.read(path))
        show(name, peer, taken, peer / taken)


def proofs():
    """The models that toulbar2 proves in 10 s. Ratios add 10 ms to each time."""
    show("", "peer s", "1 thread s", "2 threads s", "ratio, 1", "ratio, 2")
    ratios = {}
    for row, path in model_paths():
        if row["proved_by"] == "toulbar2":
            repeats = 3 if float(row["toulbar2_seconds"]) < 1 else 1
            peer = min(toulbar2(path, row["toulbar2_setting"], 30)["seconds"] for _ in range(repeats))
            runs = [
                min((ours(path, 30, threads) for _ in range(repeats)), key=lambda run: run[0]) for threads in (1, 2)
            ]
            assert all(result.status == "optimal" for _, result in runs)
            pair = [(peer + 0.01) / (taken + 0.01) for taken, _ in runs]
            ratios.setdefault(row["family"], []).append(pair)
            show(row["name"], peer, runs[0][0], runs[1][0], *pair)
    ratios["all"] = [pair for pairs in ratios.values() for pair in pairs]
    for family, pairs in ratios.items():
        show(f"geometric mean, {family}", "", "", "", *map(geometric_mean, zip(*pairs, strict=True)))


def answers():
    """The other models: our energy less toulbar2's, with half its time; then what 10 s on two threads gives."""
    show("", "2 s / 4 s", "5 s / 10 s", "same, 1 thr.", "less best", "proved in s")
    table = []
    for row, path in model_paths():
        if row["proved_by"] == "toulbar2" and float(row["toulbar2_seconds"]) < 1:
            continue
        model = mrfsolve.read(path)
        peer = [energy_of(model, toulbar2(path, row["toulbar2_setting"], seconds)) for seconds in (4, 10)]
        (taken, result), (_, alone) = ours(path, 10, 2), ours(path, 5, 1)
        short, half = (min(p.energy for p in result.trace if p.seconds + result.read_seconds <= at) for at in (2, 5))
        table.append([short - peer[0], half - peer[1], alone.energy - peer[1]])
        show(
            row["name"][:34],
            *table[-1],
            result.energy - float(row["best_energy"]),
            taken if result.status == "optimal" else "",
        )
    show("higher than toulbar2", *(np.array(table) > ROUNDING).sum(axis=0))
    show("lower than toulbar2", *(np.array(table) < -ROUNDING).sum(axis=0))


def others():
    """Max-cut and constraint problems, with 10 s."""
    known = {"G1": -11624, "G11": -564, "G14": -3064, "G22": -13359, "G32": -1410, "G55": -10299}
    files = {f"maxcut/{name}.maxcut": best for name, best in known.items()}
    files |= {"wcsp/CELAR6-SUB0.wcsp.xz": 159, "wcsp/cap131.wcsp.xz": 7934385, "wcsp/505.wcsp.xz": 21253}
    files |= {
        "wcsp/scen06.wcsp.xz": 3389,
        "dialects/GeomSurf-7-gm256.uai.xz": 1078.430,
        "dialects/1cb6.LG.xz": -132.406,
    }
    show("", "% above best", "status", "seconds")
    for name, best in files.items():
        taken, result = ours(unpacked(CORPUS / name), 10, 2)
        show(name, 100 * (result.energy - best) / abs(best), result.status, taken)


def min_marginals():
    """Exact for every label, beside one toulbar2 solve for each (30 of them timed)."""
    show("", "peer s", "1 thread s", "2 threads s", "ratio, 1", "ratio, 2")
    for name in ("Segmentation_13", "pdb1tif"):
        path = unpacked(CORPUS / "map" / f"{name}.uai.xz")
        model = mrfsolve.read(path)
        jobs = [
            lambda n=n, path=path: mrfsolve.solve(mrfsolve.read(path), min_marginals="exact", threads=n).min_marginals
            for n in (1, 2)
        ]
        (one, _), (two, found) = best_of(1, *jobs)
        assert found.exact
        labels = [(node, label) for node, count in enumerate(model.labels) for label in range(count)]
        times = []
        for index in np.random.default_rng(0).permutation(len(labels))[:30]:
            node, label = labels[index]
            answer = toulbar2(path, "default", 60, [node, label, int(model.labels[node])])
            # The peer is held to the label by a penalty, which it pays only if the label is impossible.
            value = energy_of(model, answer) if answer["labelling"][node] == label else np.inf
            assert np.isclose(value, found.upper[node][label], rtol=0, atol=ROUNDING)
            times.append(answer["seconds"])
        peer = np.mean(times) * len(labels)
        show(name, peer, one, two, peer / one, peer / two)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peer"]:
        _peer(*json.loads(sys.argv[2]))
    else:
        run_sections(reading, proofs, answers, others, min_marginals)
