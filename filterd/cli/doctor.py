"""`filterd doctor`: prints the result of every check, and exits non-zero if one failed."""

import typer

from filterd.cli.options import Json
from filterd.cli.output import print_json, printable
from filterd.config.loading import find_file, load_config
from filterd.doctor.examination import examine
from filterd.errors import FilterdError


def doctor(context: typer.Context, json: Json = False) -> None:
    findings = examine(load_config(context.obj), find_file(context.obj))
    failed = [finding.check for finding in findings if finding.state == "failure"]
    if json:
        print_json({"healthy": not failed, "checks": findings})
    else:
        width = max(len(finding.check) for finding in findings)
        for finding in findings:
            cure = f". Cure: {finding.cure}" if finding.cure else ""
            print(printable(f"{finding.state:7}  {finding.check:{width}}  {finding.found}{cure}"))
    if failed:
        raise FilterdError(f"these checks failed: {', '.join(failed)}")
