"""Secrets that only their names mark: the values of variables, and `NAME=value` text."""

import io
import json
import random
import runpy
import shutil

import pytest

from agenc_es.projections.secret_masks import apply, masks_for
from agenc_es.replay import verdicts
from agenc_es.store import transcript
from agenc_es.trials.gateway.calls import CallLog, GatewayCall
from agenc_es.util.redaction import Redactor
from agenc_es.util.secret_names import is_secret_name, secret_values
from tests.replay.test_masking import TOKEN, contents
from tests.rig.agenc import CHECKOUT, DONE, call, sh
from tests.rig.files import write
from tests.rig.model import Reply
from tests.rig.trials import save, tool, trajectory, user

SECRET_NAMES = """DB_PASSWORD PGPASSWORD MYSQL_PWD SSHPASS GITHUB_TOKEN GH_PAT AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY
AWS_BEARER_TOKEN_BEDROCK SECRET_KEY_BASE STRIPE_KEY SENTRY_DSN SLACK_WEBHOOK_URL REDISCLI_AUTH DOCKER_AUTH_CONFIG
npm_config__authToken TF_TOKEN_app_terraform_io AZURE_STORAGE_CONNECTION_STRING BW_SESSION VAULT_SECRET_ID apiKey"""
ORDINARY_NAMES = """PATH PWD OLDPWD SSH_AUTH_SOCK GIT_CONFIG_KEY_0 PASSWORD_STORE_DIR TOKENIZERS_PARALLELISM MAX_TOKENS
GIT_ASKPASS XAUTHORITY GIT_AUTHOR_NAME PGPASSFILE DB_PASSWORD_FILE KEYBOARD PYTHON_KEYRING_BACKEND SSH_PUBLIC_KEY
HF_HUB_DISABLE_IMPLICIT_TOKEN TIKTOKEN_CACHE_DIR AUTH_URL KMS_KEY_ID XDG_SESSION_ID MYSQL_ALLOW_EMPTY_PASSWORD"""
ASSIGNED = """DB_PASSWORD=swordfish
export DB_PASSWORD='swordfish and chips'
declare -x API_TOKEN="swordfish"
     3\tSMTP_PASS=p&w;swordfish
PGPASSWORD=swordfish psql -h db
mysql --password=swordfish -u app
      POSTGRES_PASSWORD: swordfish
  password: swordfish2
  - GITHUB_TOKEN=swordfish
{"apiKey": "swordfish"}
{"cmd": "echo hi\\nexport DB_PASSWORD=\\"swordfish\\"\\nls"}
client_secret = "swordfish"
os.environ["DB_PASSWORD"] = 'swordfish'
https://example.org/a?token=swordfish4a7b9c&page=2"""
SOURCE = """token = next(tokens)
sorted(words, key=len)
connect(user=user, password=password)
connect(password=new_password2, token=self.token, api_key=args.key)
Client(API_KEY=api_key_value, SECRET_KEY=settings.SECRET_KEY)
SECRET_KEY = os.environ["SECRET_KEY"]
API_KEY=os.getenv("API_KEY")
def login(password: SecretStr, api_key: str | None = None):
if password == "swordfish": pass
{"key": "user_name", "token": "identifier", "password": "Enter your password"}
print("password: " + given + " is wrong")
DB_PASSWORD=$DB_PASSWORD GITHUB_TOKEN=${{ secrets.TOKEN }} API_KEY=<your-key> API_KEY=your_key_here
POSTGRES_PASSWORD=postgres REQUIRE_AUTH=strict DB_PASSWORD_FILE=/run/secrets/db MAX_TOKENS=4096 PASS=12
private_key: ed25519.Ed25519PrivateKey
client_secret: OAuth2 gives you one
token=hashlib.sha256
DB_PASSWORD=${DB_PASSWORD:-}
DB_PASSWORD="$(cat /run/secrets/db)"
DB_PASSWORD=$db_password
API_KEY=<your-key>
API_KEY=sk-...
API_KEY=your_key_here
DB_PASSWORD=""
assert API_KEY==expected_1
    SECRET_KEY=settings.SECRET_KEY,"""


def test_names_from_real_environments():
    assert [name for name in SECRET_NAMES.split() if not is_secret_name(name)] == []
    assert [name for name in ORDINARY_NAMES.split() if is_secret_name(name)] == []


def test_short_and_common_values_are_not_searched_for():
    values = ["1", "true", "postgres", "changeme", "12345678", "/home/me/key.json", "margaret", "hunter2"]

    assert secret_values({"USER": "margaret"} | {f"A{n}_SECRET": x for n, x in enumerate(values)}) == {"hunter2"}


@pytest.mark.parametrize("text", ASSIGNED.split("\n"))
def test_a_value_given_to_a_secret_name_is_masked_once(text):
    masked = apply(masks_for([text]), text)

    assert "swordf" not in masked and len(masked) == len(text) and not masks_for([masked])


def test_source_code_is_left_alone_and_an_ordinary_word_is_masked_only_after_its_name():
    assert [line for line in SOURCE.split("\n") if masks_for([line])] == []
    text = "DB_PASSWORD=summer\nIt was summer."
    assert apply(masks_for([text]), text) == "DB_PASSWORD=*1****\nIt was summer."


def test_a_value_printed_bare_is_masked_from_another_shell_in_every_export_and_in_a_fork(agenc, tmp_path):
    secrets = {"DB_PASSWORD": 'quo"kka\\é-77', "SOME_TOKEN": "wombat4711", "UNSEEN_SECRET": "never-printed-1"}
    write(agenc.work, {".env": 'SMTP_PASSWORD="numbat"\n'})
    replies = [
        sh('printf "%s\\n" "$DB_PASSWORD" $SOME_TOKEN; cat .env'),
        call("Write", file_path="copy", content=secrets["DB_PASSWORD"]),
        Reply(f"They are {secrets['DB_PASSWORD']} and wombat4711."),
    ]
    ran = agenc.run(replies, "--output-format", "stream-json", env=secrets)
    assert "wombat4711" in ran.shown[0]
    assert not any(b"never-printed" in path.read_bytes() for path in agenc.home.glob("events.db*"))
    write(logs := tmp_path / "logs", {"stream.jsonl": ran.out})
    for path in agenc.home.glob("events.db*"):
        shutil.copy(path, logs)
    records = runpy.run_path(
        CHECKOUT / "agenc_es/trials/harbor/records.py"
    )  # its package needs Harbor, and it does not
    records["export_store"](logs, with_files=True, secrets=[])
    parent, path = agenc.log().session, agenc.export("--with-files")
    texts = [contents(path), agenc("export", "last", "--format", "atif").out, agenc("view", "last", "-o", "-").out]
    agenc("fork", "last", "--at", 3, "--into", tmp_path / "fork")
    assert agenc("rm", parent).code == 0

    texts += [contents(agenc.export()), contents(logs / "transcript.jsonl")]
    texts += [(logs / name).read_text() for name in ("stream.jsonl", "trajectory.json")]

    for text in texts:
        assert "*masked" in text and not any(word in text for word in ("kka", "wombat", "numbat"))
    assert verdicts.replay(transcript.read(path).log).verdict == "identical"
    assert all(map(json.loads, (logs / "stream.jsonl").read_text().splitlines()))


@pytest.mark.sandbox
def test_a_masked_command_is_judged_as_it_was_and_its_files_come_out_the_same(agenc):
    script = [sh("export DB_PASSWORD=wombat4711; echo wombat4711 > copy"), DONE]
    agenc.run(script, "--permission-mode", "acceptEdits", bypass=False)

    path = agenc.export("--with-files")

    assert "wombat" not in contents(path) and agenc("replay", path, "--execute").code == 0


def test_another_agents_arguments_are_masked_by_their_names(agenc):
    path = save(agenc.work / "run.json", trajectory(user(), tool("login", {"user": "me", "password": "numbat"})))

    for text in (agenc("export", path, "--format", "atif").out, agenc("view", path, "-o", "-").out):
        assert "numbat" not in text and "*1****" in text


@pytest.mark.parametrize(
    ("url", "logged"),
    [
        ("https://h/a?token=abc&page=2", "https://h/a?token=***&page=2"),
        ("https://h/a?X-Amz-Signature=abc&key=d", "https://h/a?X-Amz-Signature=***&key=***"),
        ("https://h/?next=%2Fa%3Faccess_token%3Dabc", "https://h/?next=***"),
        ("https://me:pw@h/repo.git?service=git-upload-pack", "https://***@h/repo.git?service=git-upload-pack"),
        ("https://h/services/T01/B02/abc", "https://h/services/***"),
        (f"https://h/{TOKEN}/x", f"https://h/{'ghp*masked1':*<{len(TOKEN)}}/x"),
    ],
)
def test_the_gateways_log_masks_tokens_in_urls(url, logged):
    sink = io.StringIO()
    CallLog(sink.write, Redactor()).write(GatewayCall(client="c", method="GET", url=url, error=f"No {url}"))

    assert json.loads(sink.getvalue()).items() >= {"url": logged, "error": f"No {logged}"}.items()


def test_the_whole_value_on_a_line_of_an_env_file_is_masked():
    choose = random.Random(0).choices
    values = ["correct.horse.battery", "django-insecure-a(b$c{d}e*9!xq", "kT9pQ2zLm4)", "$ecret99", "k9%sx2mQ7zLp"]
    values += ["=k9(sx2mQ7zLp", ">k9(sx2mQ7zLp"]
    values += ["".join(choose("abcdefghijklmnopqrstuvwxyz0123456789!@#$%^&*(-_=+)", k=50)) for _ in range(100)]
    values += ["".join(choose("abXY019.,;:'`<>[]{}|?/~$%(", k=16)).strip("';") for _ in range(50)]
    lines = ["SECRET_KEY=%s", "     3\tDB_PASSWORD=%s\r", "./.env:3:APP_SECRET=%s # old", ".env-3-SMTP_PASS=%s"]
    for value in values:
        for line in [*lines, 'export API_KEY="%s"', "-ADMIN_PASSWORD=%s", '  - "DB_PASSWORD=%s"']:
            for encode in str, json.dumps:
                text, expected = (encode(f"A=1\n{line % x}") for x in (value, "*masked1".ljust(len(value), "*")))

                assert apply(masks_for([text]), text) == expected


def test_a_value_of_a_name_that_may_be_no_secret_is_masked_elsewhere_only_if_it_looks_random():
    masks = masks_for(["S3_KEY=data/train.csv\nROW_KEY=user-42\nSTRIPE_KEY=a1b2c3d4e5f6"])

    assert apply(masks, "wc data/train.csv user-42 a1b2c3d4e5f6") == "wc data/train.csv user-42 *masked2****"
    assert not secret_values({"S3_KEY": "data/train.csv"})
