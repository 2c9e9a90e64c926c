"""The page of `--html`, as headless Chromium draws it."""

import json
import re
import subprocess
import urllib.parse
from html.parser import HTMLParser
from xml.etree import ElementTree

import int8_nets
import numpy as np
import pytest
from cli_graphs import rename, two_batch_norms, v1, write

CHROMIUM = [
    "chromium",
    "--headless",
    "--no-sandbox",  # It cannot make one as root, or in a container.
    "--disable-gpu",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--enable-logging=stderr",
    "--dump-dom",
]
MARKUP = "</script><img src=x onerror=\"document.title='hit'\"><!--&amp;{{data}}"


class Tree(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.builder = ElementTree.TreeBuilder()
        self.feed(text.strip())
        self.root = self.builder.close()

    def handle_starttag(self, tag, attributes):
        self.builder.start(tag, dict(attributes))
        if tag in ("meta", "input", "img"):
            self.builder.end(tag)

    def handle_endtag(self, tag):
        self.builder.end(tag)

    def handle_data(self, data):
        self.builder.data(data)


@pytest.fixture
def draw(cli, tmp_path):
    """Optimizes a graph, opens its page on a search, runs `script` there and returns the DOM."""

    def run(graph, search="", script="", flags=()):
        page = tmp_path / "page.html"
        model = write(graph, tmp_path / "<b>model.pb")
        cli("optimize", model, "-o", tmp_path / "out.pb", "--html", page, *flags)
        page.write_text(page.read_text().replace("</body>", f"<script>{script}</script></body>"))
        url = f"{page.as_uri()}#node={urllib.parse.quote(search)}"
        command = [*CHROMIUM, f"--user-data-dir={tmp_path / 'profile'}", url]
        browser = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
        # Errors in scripts, and any request that the page's policy stopped.
        assert re.findall(r".*:CONSOLE.*", browser.stderr) == []
        return Tree(browser.stdout).root

    return run


def text(root, section):
    return " ".join(root.find(f".//*[@id='{section}']").itertext())


def boxes(root, section, mark):
    return [
        title.text
        for title in root.iterfind(f".//*[@id='{section}']//g[@class='node {mark}']/title")
    ]


def test_the_page_shows_figures_rewrites_and_remarks(draw):
    typing = 'search.value = "FILT"; search.dispatchEvent(new Event("input"));'
    root = draw(two_batch_norms(), script=typing, flags=["--verify"])
    assert re.search(r"agree on 2 seeded samples.* y +[\d.e-]+ .* dB", text(root, "verification"))
    assert "1 of 2 batch norms folded" in text(root, "figures")
    assert "fold_affine" in text(root, "passes")
    assert "FusedBatchNormV3 2 1" in text(root, "ops")
    assert {"norm (FusedBatchNormV3)", "norm (BiasAdd)"} <= set(boxes(root, "rewrites", "changed"))
    assert "conv (Conv2D)" in boxes(root, "rewrites", "context")
    assert re.search("VALUE_SHARED .* What to do: +\\w", text(root, "remarks"))
    assert boxes(root, "remarks", "subject") == ["stuck (FusedBatchNormV3)"]
    assert boxes(root, "remarks", "blocker") == ["peek (Tanh)"]
    assert re.match(r"1 node found +filter +Const, changed", text(root, "matches"))


def test_the_page_names_its_ends_and_has_no_empty_card_or_broken_name(draw):
    graph = two_batch_norms()
    graph.library.function.add().signature.name = "unused"
    count_lines = """
        document.body.style.width = "320px";
        for (const name of document.querySelectorAll("#passes td:first-child, .word")) {
          const range = document.createRange();
          range.selectNodeContents(name);
          name.dataset.lines = new Set([...range.getClientRects()].map((box) => box.top)).size;
        }"""
    root = draw(graph, script=count_lines, flags=["--passes", "inference sort_by_execution_order"])
    assert text(root, "ends").split() == ["Inputs:", "x", "Outputs:", "y"]
    cards = root.findall(".//*[@id='rewrites']/div[@class='card']")
    assert cards and all(card.find(".//g") is not None for card in cards)
    assert "remove_unused_functions (1)" in text(root, "rewrites")
    assert {name.get("data-lines") for name in root.iterfind(".//*[@data-lines]")} == {"1"}


def test_short_names_stay_distinct(draw):
    names = [
        f"{tower}/encoder/block_{block}/a_scope_that_all_share/{layer}/BatchNorm/ReadVariableOp"
        for tower in ("left", "right")
        for block in (1, 11)
        for layer in ("expand", "project")
    ]
    graph = v1.GraphDef()
    for name in names:
        graph.node.add(name=name, op="Placeholder").attr["dtype"].type = 1
    graph.node.add(name="y", op="Placeholder").attr["dtype"].type = 1
    root = draw(graph, flags=["--outputs", "y"])
    labels = [box.findall("text")[1].text for box in root.iterfind(".//g[@class='node removed']")]
    assert len(set(labels)) == len(names) and max(map(len, labels)) <= 21
    assert "batch norms" not in text(root, "figures")


def test_a_name_like_markup_stays_text(draw):
    root = draw(rename(two_batch_norms(), {"stuck": MARKUP}), search=MARKUP)
    assert [element.tag for element in root.iter() if element.tag in ("img", "b")] == []
    assert root.findtext(".//title").endswith("<b>model.pb: graphfold report")
    assert boxes(root, "matches", "subject") == [f"{MARKUP} (FusedBatchNormV3)"]
    assert len(json.loads(root.findtext(".//*[@id='data']"))["nodes"]) == len(
        two_batch_norms().node
    )


def test_the_page_does_not_grow_with_the_graph(draw):
    graph = v1.GraphDef()
    graph.node.add(name="n0", op="Placeholder").attr["dtype"].type = 1
    for i in range(1, 80_000):
        op = "Identity" if i % 2 == 0 else "Tanh"
        graph.node.add(name=f"n{i}", op=op, input=[f"n{i - 1}"]).attr["T"].type = 1
    step_back = 'document.querySelector("#rewrites button").click();'
    root = draw(graph, search="n7", script=step_back)
    assert "11,111 nodes found" in text(root, "matches")
    assert "39,999 of 39,999" in text(root, "rewrites")
    assert len(list(root.iter())) < 1000


def test_the_page_shows_the_noise_of_each_layer(draw, tmp_path):
    np.savez(tmp_path / "data.npz", int8_nets.samples(4))
    flags = ["--passes", "inference quantize_int8(cpu=avx2)", "--data", tmp_path / "data.npz"]
    shown = text(draw(int8_nets.graph_of(int8_nets.with_an_outlier), flags=flags), "int8")
    assert "3 of 5 layers" in shown and "1 sample that set no range" in shown
    assert re.search(r"loud float: it is among the noisiest -?[\d.]+ dB", shown)
