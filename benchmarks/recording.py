"""What `agenc record` adds to a call, and the memory that it takes."""

import json
from collections.abc import Iterator

from benchmarks.measure import Row, blind_model, rig
from tests.rig.agenc import KEY
from tests.rig.recording import plain_agent

STEPS = 200

# Each request goes directly and through the proxy, by turns. The pause stands for the agent's own work in a step.
_CLIENT = """
import statistics, time
urls, history = (sys.argv[1], os.environ["AGENC_RECORD_URL"]), []
servers, took = [http.client.HTTPConnection(url.removeprefix("http://")) for url in urls], ([], [])
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
for _ in range(int(sys.argv[2])):
    history.append({"role": "user", "content": os.urandom(1000).hex()})
    body = json.dumps({"messages": history, "tools": [{"description": "x" * 50_000}], "stream": True}).encode()
    for server, times in zip(servers, took):
        time.sleep(0.02)
        began = time.perf_counter()
        server.request("POST", "/v1/chat/completions", body, headers)
        assert server.getresponse().read().endswith(b"[DONE]\\n\\n")
        times.append(1e3 * (time.perf_counter() - began))
recorder = os.getppid()
others = set(open(f"/proc/{recorder}/task/{recorder}/children").read().split()) - {str(os.getpid())}
peaks = [int(open(f"/proc/{pid}/status").read().split("VmHWM:")[1].split()[0]) for pid in (recorder, *others)]
print(json.dumps([*map(statistics.median, took), sum(peaks) / 1e3]))
"""


def recording() -> Iterator[Row]:
    with rig() as agenc, blind_model(2 * STEPS) as url:
        ran = agenc("record", "--upstream", url, "--", *plain_agent(_CLIENT), url, STEPS, env={"OPENAI_API_KEY": KEY})
    assert f"Recorded {STEPS} requests" in ran.err, ran.err
    direct, recorded, megabytes = json.loads(ran.out)
    figures = f"{recorded:.1f} ms, and {direct:.1f} ms directly"
    yield Row("recording another agent, added to a call", recorded - direct, 5, figures, "ms")
    yield Row("recording another agent, peak memory", megabytes, 80, "", "MB")
