"""What a real Prometheus sees of the server, through the files in deploy/."""

import json
import re
import subprocess
import threading
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
import yaml
from server_calls import MIB, PATIENCE_SECONDS, connect, const, conv_model, eventually, failure_of

from graphfold.mlflow_hook import metrics as hook_metrics
from graphfold.mlflow_hook.webhook import WebhookServer

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"


def promtool(*arguments, **options):
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture
def hook_address():
    """The hook's HTTP side, after one poll and one conversion."""
    hook_metrics.LAST_POLL.set_to_current_time()
    hook_metrics.SECONDS.observe(30)
    with WebhookServer("127.0.0.1", 0, "", print) as hook:
        threading.Thread(target=hook.serve_forever).start()
        yield f"127.0.0.1:{hook.server_port}"
        hook.shutdown()


@pytest.fixture
def scrape(tmp_path, hook_address):
    """scrape(server) starts Prometheus with our configuration, and returns a query function."""
    started = []

    def start(server):
        config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
        config["global"]["scrape_interval"] = "200ms"
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        targets = {"graphfold": server.metrics_address, "graphfold-hook": hook_address}
        for job in config["scrape_configs"]:
            del job["dns_sd_configs"]
            job["static_configs"] = [{"targets": [targets[job["job_name"]]]}]
        (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        log = tmp_path / "prometheus.log"
        with log.open("w") as output:
            command = ["prometheus", *flags, "--web.listen-address=127.0.0.1:0"]
            started.append(subprocess.Popen(command, cwd=tmp_path, stderr=output))
        eventually(lambda: "Server is ready" in log.read_text())
        address = eventually(lambda: re.search(r'"Listening on" address=(\S+)', log.read_text()))[1]

        def query(expression):
            url = f"http://{address}/api/v1/query?" + urllib.parse.urlencode({"query": expression})
            with urllib.request.urlopen(url, timeout=PATIENCE_SECONDS) as response:
                series = json.load(response)["data"]["result"]
            return [each for each in series if each["value"][1] != "NaN"]

        return query

    yield start
    for process in started:
        process.kill()
        process.wait()


def dashboard_panels():
    return json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]


def test_every_dashboard_and_alert_query_returns_data(start_server, scrape):
    server = start_server("--max-model-size", "1MiB")
    query = scrape(server)
    eventually(lambda: query("sum(count_over_time(up[1m]) > bool 1) == 2"))
    connection = connect(server.address)
    connection.optimize(conv_model() + const("unused", [99]), outputs=["bn"])
    connection.optimize(conv_model(training=True))
    failure_of(connection.optimize, conv_model(MIB))
    eventually(lambda: query("sum(grpc_server_handled_total) == 3"))

    assert promtool("check", "metrics", input=server.metrics()) == ""
    assert query("graphfold_batch_norms_folded_total == 1")
    assert query('graphfold_batch_norms_left_total{reason="training_mode"} == 1')
    assert query('graphfold_pass_rewrites_total{pass="fold_affine"} > 0')
    expressions = [
        target["expr"].replace("$__rate_interval", "1m").replace("$instance", ".*")
        for panel in dashboard_panels()
        for target in panel["targets"]
    ]
    groups = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"]
    for rule in (rule for group in groups for rule in group["rules"]):
        # Without its threshold and its stand-in for no data, an alert is a plain query.
        plain = re.sub(r" or vector\(0\)|[<>] [\d.]+$", "", rule["expr"].strip())
        expressions.append(plain)
    assert [expression for expression in expressions if not query(expression)] == []


def test_the_alerts_fire_when_they_should():
    promtool("check", "config", DEPLOY / "prometheus/prometheus.yml")
    promtool("test", "rules", DEPLOY / "prometheus/alerts_test.yml")


def test_dashboard_panels_do_not_collide():
    panels = dashboard_panels()
    assert len({panel["id"] for panel in panels}) == len(panels)
    boxes = [panel["gridPos"] for panel in panels]
    cells = [
        (box["x"] + x, box["y"] + y)
        for box in boxes
        for x in range(box["w"])
        for y in range(box["h"])
    ]
    assert len(set(cells)) == len(cells)


def test_the_manual_lists_every_flag_and_series(server, server_program):
    manual = (DEPLOY.parent / "docs/operations.md").read_text()
    usage = subprocess.run([server_program, "--help"], capture_output=True, text=True).stdout
    flags = re.findall(r"(--[\w-]+) .*Env:", usage)
    series = re.findall(r"# TYPE ((?:graphfold|grpc)_\w+)", server.metrics())
    assert flags and series
    assert [name for name in flags + series if f"`{name}`" not in manual] == []
