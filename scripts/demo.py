"""What `make run` starts: teaches the example mail, serves, and shows the verdicts on some unseen messages.

Half of the examples pass through the filter before they are labelled, so that the dashboard has figures.

A failure, such as a port in use, is one line. However it ends, the daemon and its Redis are stopped first.
"""

import asyncio
import mailbox
import os
import shlex
import signal
import smtplib
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from email import message_from_bytes
from email.message import Message
from pathlib import Path

from filterd.addresses import MaildirHop
from filterd.auth.tokens import admin_token
from filterd.cli.output import print_table
from filterd.config.loading import PREFIX, load_config
from filterd.config.schema import Config
from filterd.config.values import HAM, SPAM
from filterd.daemon.listeners import bind_all
from filterd.engine import Engine
from filterd.errors import FilterdError
from filterd.mail.message import Envelope
from filterd.store.location import Location, locate_store

CONFIG = Path("config/demo.toml")
EXAMPLES = Path("examples")
UNSEEN = EXAMPLES / "unseen"
FILTERD = [os.path.relpath(Path(sys.executable).with_name("filterd")), "--config", str(CONFIG)]
ENVELOPE = Envelope("sender@example.org", ("reader@example.org",))
TAUGHT_FIRST = 12
STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


def main() -> int:
    for number in STOP_SIGNALS:
        signal.signal(number, stop)
    overrides = drop_overrides()
    config = load_config(CONFIG)
    check_ports(config)
    with locate_store(config) as store:  # The last to leave stops Redis, even if a command was cut short.
        teach_once(config, store)
        with serving() as daemon:
            with connect(config, daemon) as smtp:
                delivered = {path: pass_through(smtp, path, config) for path in sorted(UNSEEN.glob("*.eml"))}
            print_verdicts(delivered, config)
            print_next_steps(delivered, config, overrides)
            return daemon.wait()


def stop(*_: object) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)  # A second Ctrl-C must not cut the clean-up short.
    sys.exit()


def drop_overrides() -> list[str]:
    """Removes and returns the variables that could point the demo at a real store."""
    names = sorted(name for name in os.environ if name.startswith(PREFIX))
    for name in names:
        del os.environ[name]
    return names


def check_ports(config: Config) -> None:
    """If another server had the port, the examples would be sent to it."""
    for listener in bind_all(config).values():
        listener.close()


def teach_once(config: Config, store: Location) -> None:
    taught = config.data_dir / "examples-taught"
    if not taught.exists():
        teach_first_examples()
        asyncio.run(label_other_examples(Engine(config, store.connect())))
        taught.touch()


def examples(label: str, *, from_line: bool = False) -> list[bytes]:
    with closing(mailbox.mbox(EXAMPLES / f"{label}.mbox", create=False)) as mbox:
        return [mbox.get_bytes(key, from_line) for key in mbox.iterkeys()]


def teach_first_examples() -> None:
    for label in (HAM, SPAM):
        print(f"Teaching the start of {EXAMPLES / label}.mbox: ", end="", flush=True)
        mbox = b"\n".join(examples(label, from_line=True)[:TAUGHT_FIRST])
        if status := subprocess.run([*FILTERD, "learn", label, "-"], input=mbox).returncode:
            sys.exit(status)


async def pass_other_examples(engine: Engine) -> dict[str, str]:
    """The true label for each id."""
    await engine.sync()
    return {
        (await engine.scan(raw, ENVELOPE)).id: label for label in (HAM, SPAM) for raw in examples(label)[TAUGHT_FIRST:]
    }


async def label_other_examples(engine: Engine) -> None:
    """Every other message is audited, whatever its verdict was, and the rest are reported."""
    try:
        truths, review = await pass_other_examples(engine), engine.review(SPAM)
        audited = (await review.open_audits())[::2]
        for id, label in truths.items():
            if id in audited:
                await review.answer_audit(await engine.recall(id), label, "postmaster")
            else:
                await engine.teacher(SPAM).learn(label, await engine.recall(id), "help-desk", "report")
        await engine.refit(SPAM)
    finally:
        await engine.store.close()
    print(f"The other {len(truths)} examples were scored first, and then audited or reported.", flush=True)


@contextmanager
def serving() -> Iterator[subprocess.Popen[bytes]]:
    daemon = subprocess.Popen([*FILTERD, "serve"])
    try:
        yield daemon
    finally:
        daemon.terminate()
        daemon.wait()


def connect(config: Config, daemon: subprocess.Popen[bytes]) -> smtplib.SMTP:
    """A worker greets its first client once it has loaded the counts."""
    while True:
        try:
            return smtplib.SMTP(config.smtp.listen.host, config.smtp.listen.port, local_hostname="localhost")
        except OSError:
            with suppress(subprocess.TimeoutExpired):
                sys.exit(daemon.wait(0.05))


def maildir(config: Config) -> Path:
    assert isinstance(config.smtp.next_hop, MaildirHop)
    return config.smtp.next_hop.path


def pass_through(smtp: smtplib.SMTP, path: Path, config: Config) -> Message:
    """Sends a message, and returns it as it was delivered."""
    earlier = set(maildir(config).glob("new/*"))
    smtp.sendmail(ENVELOPE.sender, ENVELOPE.recipients, path.read_text())
    [arrived] = set(maildir(config).glob("new/*")) - earlier
    return message_from_bytes(arrived.read_bytes())


def print_verdicts(delivered: dict[Path, Message], config: Config) -> None:
    print(f"\nUnseen mail from {UNSEEN}/, sent by SMTP and read back from {os.path.relpath(maildir(config))}/new/:\n")
    headers = ["X-Filterd-Spam", "X-Filterd-Scores", "Subject"]
    rows = [[path.name, *(message[name] for name in headers)] for path, message in delivered.items()]
    print_table(["file", *headers], rows, "<<<<")


def print_next_steps(delivered: dict[Path, Message], config: Config, overrides: list[str]) -> None:
    without_overrides = ["env", *(f"-u{name}" for name in overrides)] if overrides else []
    filterd = shlex.join([*without_overrides, *FILTERD])
    newsletter = UNSEEN / "newsletter.eml"
    print(
        f"""
Try these in another terminal, in this folder.

See what decided a verdict:
  {filterd} explain {UNSEEN / "prize.eml"}
Report the newsletter as spam, and see its verdict change:
  {filterd} learn spam --id {delivered[newsletter]["X-Filterd-Id"]}
  {filterd} classify {newsletter}
Read precision and recall:
  curl -s --noproxy '*' http://{config.http.listen}/metrics | grep -E '^filterd_(precision|recall)[{{]'

The dashboard is at http://{config.http.listen}/
Sign in with the token {admin_token(config)}

Serving SMTP on {config.smtp.listen} and HTTP on {config.http.listen}. Ctrl-C stops it.""",
        flush=True,
    )


if __name__ == "__main__":
    try:
        sys.exit(main())
    except FilterdError as error:
        sys.exit(f"filterd: {error}")
