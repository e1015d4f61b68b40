"""Slips that people make in files and on the command line. None may change an answer or lose data in silence."""

import json
import shutil

import numpy as np
import pytest
from commands import finished, rows_of, run
from PIL import Image

from mrfsolve import InputError, Model, Session, read, solve, write

BIF = "variable a { type discrete [ 2 ] { x, y }; } probability ( a ) { %s }"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", "values: potentials\nnodes: {a: [1e-400, 1e-500]}", "line 2.*1e-400 is beyond the range"),
        ("a.yaml", "nodes: {a: [1, 1" + "0" * 400 + "]}", "beyond the range"),
        ("a.json", '{"nodes": {"a": [1e999, 1]}}', "1e999 is beyond the range"),
        ("a.bif", BIF % "table 1e-400, 1e-401;", "1e-400 is beyond the range"),
        ("a.yaml", "nodes: {a: [1,5e-3, 2,5e-3]}", "commas may be decimal"),
        ("a.yaml", "nodes: {a: [1,5 ,2,5]}", "commas may be decimal"),
        ("a.yaml", "nodes: {a: [1,5,\n  2,5]}", "commas may be decimal"),
        ("a.json", '{"nodes": {"a": [1,5, 2,5]}}', "commas may be decimal"),
        ("a.bif", BIF % "table .1, .9; table .9, .1;", "a second time"),
        ("a.fg", "1\n1\n0\n2\n2\n1 3\n1 4", "line 6.*entry 1 two values"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


@pytest.mark.parametrize("costs", ["0,1e-300,0e999", "0, 1e-300, 0.0", "0,1.0e-300, 0", "0,1e-300,1e-400,\n"])
def test_lists_that_only_look_doubtful_are_read(tmp_path, costs):
    (tmp_path / "a.yaml").write_text(f"nodes:\n  a: [{costs}]  # not [1,5, 2,5]")
    assert read(tmp_path / "a.yaml").unary.tolist() == [0, 1e-300, 0]


@pytest.mark.parametrize("text", ["# not [1,5, 2,5]\nnodes: {a: [1, 5, 2, 5]}", '{"nodes":{"a":[1,5,2,\n5]}}'])
def test_comments_and_wrapped_lists_hold_no_decimal_commas(tmp_path, text):
    (tmp_path / "a").write_text(text)
    assert read(tmp_path / "a").unary.tolist() == [1, 5, 2, 5]


def test_evidence_given_as_a_model_is_an_error_and_a_model_named_map_is_not(problems, tmp_path):
    (tmp_path / "seen.evid").write_text("1 0 0")
    (tmp_path / "a.wcsp").write_text("MAP 2 2 1 10\n2 2\n2 0 1 0 1\n0 0 3\n")
    rows = rows_of("solve", problems / "chain.uai", tmp_path / "seen.evid", tmp_path / "a.wcsp")
    assert [row["status"] for row in rows] == ["optimal", "error", "optimal"] and "--evidence" in rows[1]["reason"]


def test_a_folder_of_models_without_suffixes_may_hold_its_own_results(problems, tmp_path):
    shutil.copy(problems / "hidden-markov.uai", tmp_path / "one")
    shutil.copy(problems / "hidden-markov.uai.evid", tmp_path / "one.evid")
    for _ in range(2):
        done = run("solve", tmp_path, "--input-format", "uai", "-o", tmp_path, "--resume")
        assert done.exit_code == 0 and done.stdout.count("one.evid") == 1


def test_outputs_do_not_share_a_stream(problems):
    for options in (["--certificate", "-"], ["-o", "-", "--trace", "/dev/stdout"]):
        assert "two different outputs" in run("solve", problems / "chain.uai", *options).stderr


def test_formulas_between_unequal_nodes_share_a_table(tmp_path):
    nodes = {str(node): {"labels": 3 + node % 2} for node in range(9)}
    edges = [{"nodes": [node, node + 1], "linear": node - 2.5} for node in range(8)]
    (tmp_path / "a.json").write_text(json.dumps({"nodes": nodes, "edges": edges}))
    model = read(tmp_path / "a.json")
    assert len(model.terms.form) == 2
    assert model.energy([0, 3] * 4 + [0]) == 3 * sum(node - 2.5 for node in range(8))


def test_the_graph_keeps_the_upper_bound(tmp_path):
    (tmp_path / "a.wcsp").write_text("x 2 2 2 5\n2 2\n1 0 3 0\n1 1 3 0")
    assert solve(read(tmp_path / "a.wcsp").graph).status == "infeasible"


def test_cells_go_by_coordinates_and_only_inside_the_mask(tmp_path):
    model = Model.from_lattice(np.zeros((2, 3, 2)), np.eye(2), [(0, 1)], mask=np.arange(6).reshape(2, 3))
    write(model, tmp_path / "a.npz")
    assert rows_of("solve", tmp_path / "a.npz", "--fix", "1,2=1")[0]["evidence"]["observed"] == {"5": 1}
    assert model.with_evidence({(1, 0): 1}).evidence == {3: 1}
    (tmp_path / "e.evid").write_text("1 0 1")
    for wrong, message in (
        (["--fix", "0=1"], "outside the mask"),
        (["--evidence", tmp_path / "e.evid"], "e.evid: cell 0 is outside the mask"),
        (["--fix", "0,3=1"], "no node '0,3'"),
        (["--fix", "1=1", "--fix", "1=0"], "both 1 and 0"),
    ):
        assert message in run("solve", tmp_path / "a.npz", *wrong).stderr


def test_a_transposed_grid_is_refused():
    model, transposed = Model.from_grid(np.zeros((3, 5, 2)), np.eye(2)), np.zeros((5, 3, 2))
    for change in (model.with_costs, Session(model).set_unary, lambda costs: Session(model).fix(costs[..., 0])):
        with pytest.raises(InputError, match="shape"):
            change(transposed)


@pytest.mark.parametrize("name", ["-", "/dev/stdout", "/dev/fd/1", "/dev/stderr"])
def test_a_stream_named_as_output_is_added_to(problems, tmp_path, name):
    (tmp_path / "log").write_text("earlier\n")
    with open(tmp_path / "log", "a") as log:
        finished("solve", problems / "chain.yaml", "--format", "uai", "-o", name, stdout=log, stderr=log, cwd=tmp_path)
    assert (tmp_path / "log").read_text().split() == ["earlier", "MPE", "4", "1", "0", "0", "1"]


@pytest.mark.parametrize(
    ("name", "text"), [("G1", "2 1\n1 2 1"), ("typo.yaml", "node: {a: [1]}"), ("n.uai.evid", "1 0 1")]
)
def test_a_forgotten_output_name_costs_no_model(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    (tmp_path / "G2").write_text("2 1\n1 2 1")
    assert run("solve", "--input-format", "maxcut", "--output", tmp_path / name, tmp_path / "G2").exit_code == 1
    assert (tmp_path / name).read_text() == text


def test_the_output_suffix_gives_the_format_and_may_be_written_again(problems, tmp_path):
    for name in ("a.json", "a.csv") * 2:
        assert run("solve", problems / "chain.yaml", "-o", tmp_path / name).exit_code == 0
        assert rows_of("energy", problems / "chain.yaml", tmp_path / name)[0]["energy"] == 13


def test_a_star_passes_over_what_a_folder_does(problems, tmp_path):
    shutil.copytree(problems, folder := tmp_path / "problems")
    run("solve", folder / "chain.yaml", "-o", folder / "result.json")
    (tmp_path / "empty").mkdir()
    *rows, last = rows_of("solve", *sorted(folder.iterdir()), tmp_path / "empty")
    assert [row["problem"] for row in rows] == [row["problem"] for row in rows_of("solve", folder)]
    assert last["status"] == "error" and "no model files" in last["reason"]


def test_every_summary_names_the_evidence_file(problems):
    model = problems / "hidden-markov.uai"
    labelling = ",".join(map(str, rows_of("solve", model)[0]["labelling"]))
    for arguments in (["solve", "--format", "csv"], ["marginals", model], ["energy", labelling]):
        assert "markov.uai.evid" in run(arguments[0], model, *arguments[1:]).stdout


@pytest.mark.parametrize("levels", [2, 64, 129, 200])
def test_any_number_of_levels_spans_black_to_white(tmp_path, levels):
    picture = np.repeat(np.uint8([[0] * 4 + [255] * 4]), 4, axis=0)
    Image.fromarray(picture).save(tmp_path / "a.png")
    run("image", "denoise", tmp_path / "a.png", "--levels", levels, "-o", tmp_path / "b.png")
    assert np.array_equal(Image.open(tmp_path / "b.png"), picture)


def test_deep_and_empty_masks(tmp_path):
    def denoised(picture, mask):
        for name, pixels in (("a.tif", picture), ("m.tif", mask)):
            Image.fromarray(pixels).save(tmp_path / name)
        return run("image", "denoise", tmp_path / "a.tif", "--mask", tmp_path / "m.tif", "-o", tmp_path / "b.png")

    grey, known = np.full((4, 4), 90, np.uint8), 1 - np.eye(4, dtype=np.uint16)
    assert denoised(grey * known.astype(np.uint8), known).exit_code == 0
    assert np.array_equal(Image.open(tmp_path / "b.png"), grey)
    assert "no pixel known" in denoised(grey, 0 * known).stderr
    assert "8 or 16 bits" in denoised(grey.astype(np.int32), known).stderr
