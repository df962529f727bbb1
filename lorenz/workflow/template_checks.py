"""Finds the mistakes in prompts and hooks before an issue does."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from msgspec.structs import replace

from lorenz.model.issue import Issue
from lorenz.model.jobs import Candidate
from lorenz.model.settings import Hooks, Workflow
from lorenz.workflow import liquid_engine, shell
from lorenz.workflow.errors import Problem, TemplateError
from lorenz.workflow.reader import Report
from lorenz.workflow.review_prompt import render_review, review_template, review_variables
from lorenz.workflow.templates import SAMPLE_ISSUE, engine_named, is_template, render_hook, render_prompt
from lorenz.workflow.variables import Reference, check_reference, issue_variables, prompt_variables

_BARE_ISSUE = Issue(id="sample-2", identifier="SAMPLE-2", title="A bare issue", state="Todo", state_type="unstarted")
_SAMPLE_REVIEW = [(Candidate(0, "0" * 40, "What was done.", True), "diff --git a/a b/a")]

_OUTPUT = re.compile(r"\{\{[^{}]*\}\}")
_FREE_TEXT = re.compile(r"\b(title|description|labels|branch_name)\b")
_EVALUATES = re.compile(r"(\b(eval|ssh|trap)\s|sh\s+-\w*c\s|\(\()[^;&|\n]*$")
_LOOK_BACK = 1000  # Characters before an output that are searched for that.


def check_syntax(
    prompts: Mapping[str, str], engine: str, hooks: Hooks, lines: Mapping[str, int], report: Report
) -> None:
    """What is checked at every load."""
    parsers = {key: (prompt, engine_named(engine).parse) for key, prompt in prompts.items()}
    for key, script in _hook_templates(hooks):
        parsers[key] = script, partial(liquid_engine.parse, hook=True)
        report.warnings += [_in_file(warning, key, lines) for warning in _unprotected(script)]
    for key, (source, parse) in parsers.items():
        try:
            parse(source)
        except TemplateError as error:
            message, line, fix, _ = error.problem
            excerpt = json.dumps("".join(source.split("\n")[(line or 1) - 1 : line or 1])[:200], ensure_ascii=False)
            detail = message if key == "prompt" else f"{key}: {message}"
            fix = fix or "Correct the tag, or put literal braces between {% raw %} and {% endraw %}."
            report.error(f"template_parse_error: {detail} template={excerpt}", lines[key] + (line or 1) - 1, fix)


def check_templates(workflow: Workflow) -> list[Problem]:
    """Unknown variables in any branch; failing those, whatever rendering sample issues brings up."""
    states = workflow.tracker.active_states[:20] or ("Todo",)
    issues = [replace(issue, state=state) for state in states for issue in (SAMPLE_ISSUE, _BARE_ISSUE)]
    prompts = [
        partial(render_prompt, workflow, issue, attempt=attempt, slot=size - 1, ensemble_size=size)
        for issue in issues
        for attempt, size in ((None, 1), (2, 2))
    ]
    references = engine_named(workflow.prompt_engine).references(workflow.prompt)
    found = {"prompt": _check(references, prompt_variables(SAMPLE_ISSUE, 1, 0, 1), prompts)}
    if workflow.review and workflow.review.prompt:
        found["review.prompt"] = _check(
            engine_named(workflow.prompt_engine).references(workflow.review.prompt),
            review_variables(SAMPLE_ISSUE, _SAMPLE_REVIEW),
            [partial(render_review, *review_template(workflow), issue, _SAMPLE_REVIEW) for issue in issues],
        )
    for key, script in _hook_templates(workflow.hooks):
        renders = [partial(render_hook, script, issue) for issue in issues]
        found[key] = _check(liquid_engine.references(script, hook=True), issue_variables(SAMPLE_ISSUE), renders)
    return [_in_file(problem, key, workflow.lines) for key, problems in found.items() for problem in problems]


def _check(
    references: Iterable[Reference], sample: Mapping[str, Any], renders: Iterable[Callable[[], str]]
) -> list[Problem]:
    if problems := set(filter(None, (check_reference(reference, sample) for reference in references))):
        return sorted(problems, key=lambda problem: (problem.line, problem.message))
    try:
        for render in renders:
            render()
    except TemplateError as error:
        fix = "Make the template work for every issue, also one with no description, priority or labels."
        return [error.problem._replace(fix=error.problem.fix or fix)]
    return []


def _hook_templates(hooks: Hooks) -> list[tuple[str, str]]:
    return [(f"hooks.{name}", script) for name, script in hooks.scripts.items() if is_template(script)]


def _in_file(problem: Problem, key: str, lines: Mapping[str, int]) -> Problem:
    message = problem.message if key == "prompt" else f"{problem.message} in {key}"
    return problem._replace(message=message, line=lines.get(key, 1) + (problem.line or 1) - 1)


def _unprotected(script: str) -> Iterator[Problem]:
    """Quoting cannot help where the hook asks for raw text, or has the text evaluated a second time."""
    quotings = shell.scan(_OUTPUT.sub(shell.PLACEHOLDER, script)).quotings
    line, counted = 1, 0
    for output, quoting in zip(_OUTPUT.finditer(script), quotings, strict=True):
        if not _FREE_TEXT.search(output[0]) or quoting == "comment":
            continue
        line, counted = line + script.count("\n", counted, output.start()), output.start()
        before = script[max(0, counted - _LOOK_BACK) : counted].rpartition("\n")[2]
        if re.search(r"\|\s*raw[\s-]*\}\}", output[0]):
            yield Problem(f"an issue's text can run as shell through {output[0]}", line, "Remove `| raw`.")
        elif quoting in ("word", "single", "ansi") and _EVALUATES.search(before):
            fix = 'Pass it as an argument, or write the inner command in double quotes: sh -c "echo {{ issue.title }}".'
            yield Problem(f"an issue's text can run as shell where {output[0]} is evaluated again", line, fix)
