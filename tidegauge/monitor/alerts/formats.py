"""An alert in each service's own format, within the limits that the service publishes."""

from typing import Any
from urllib.parse import quote, urlsplit

from tidegauge.monitor.alerts import pagerduty
from tidegauge.monitor.alerts.alert import Alert
from tidegauge.monitor.alerts.endpoints import Endpoint
from tidegauge.monitor.alerts.text import clip, defuse

_SLACK_HEADER, _SLACK_SECTION = 150, 3000
_DISCORD_TITLE = 256
# With the title, commands and links, these keep a card under 28 KB and an embed under 6,000
# characters. Nothing else in a message can be long.
_TEAMS_TEXT, _DISCORD_TEXT = 2000, 2500
_LONGEST_URL = 1500
_VERDICT = 90  # How much of a long title's end is kept, since it holds the window and verdict.

_TEAMS_COLOURS = {"good": "Good", "news": "Accent", "warning": "Warning", "bad": "Attention"}
_DISCORD_COLOURS = {"good": 0x2E8540, "news": 0x2B6CB0, "warning": 0xE09F00, "bad": 0xC62828}


def payload_of(endpoint: Endpoint, alert: Alert) -> dict[str, Any]:
    """The JSON to post."""
    if endpoint.format == "json":
        return alert.model_dump(mode="json")
    if endpoint.format == "pagerduty":
        return pagerduty.event(alert, endpoint.fields)
    write = {"slack": _slack, "teams": _teams, "discord": _discord}[endpoint.format]
    return write(alert) | endpoint.fields


def _slack(alert: Alert) -> dict[str, Any]:
    """Build a Block Kit message. Slack parses no markup in plain or rich text blocks.

    The top-level ``text`` is what notifications show.
    """

    def plain(text: str) -> dict[str, Any]:
        return {"type": "plain_text", "text": text, "emoji": False}

    header = clip(alert.title, _SLACK_HEADER, keep_end=_VERDICT)
    blocks: list[dict[str, Any]] = [{"type": "header", "text": plain(header)}]
    if text := "\n".join(alert.lines):
        blocks.append({"type": "section", "text": plain(clip(text, _SLACK_SECTION))})
    if links := _links(alert):
        buttons = [{"type": "button", "text": plain(k), "url": url} for k, url in links.items()]
        blocks.append({"type": "actions", "elements": buttons})
    commands = [
        {"type": kind, "elements": [{"type": "text", "text": words}]}
        for purpose, command in alert.commands.items()
        for kind, words in (("rich_text_section", purpose), ("rich_text_preformatted", command))
    ]
    if commands:
        blocks.append({"type": "rich_text", "elements": commands})
    return {"text": alert.title, "mrkdwn": False, "blocks": blocks}


def _teams(alert: Alert) -> dict[str, Any]:
    """Build an Adaptive Card. A ``TextRun``, unlike a ``TextBlock``, is not read as Markdown."""

    def block(text: str, spacing: str, **style: Any) -> dict[str, Any]:
        run = {"type": "TextRun", "text": text, **style}
        return {"type": "RichTextBlock", "spacing": spacing, "inlines": [run]}

    colour = _TEAMS_COLOURS[_tone(alert)]
    body = [block(alert.title, "None", size="Medium", weight="Bolder", color=colour)]
    text = clip("\n".join(alert.lines), _TEAMS_TEXT)
    body += [block(line, "Small") for line in text.splitlines()]
    for purpose, command in alert.commands.items():
        body.append(block(purpose, "Default", size="Small", isSubtle=True))
        body.append(block(command, "None", size="Small", fontType="Monospace"))
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.4",
        "msteams": {"width": "Full"},
        "body": body,
        "actions": [
            {"type": "Action.OpenUrl", "title": label, "url": url}
            for label, url in _links(alert).items()
        ],
    }
    kind = "application/vnd.microsoft.card.adaptive"
    attachment = {"contentType": kind, "contentUrl": None, "content": card}
    return {"type": "message", "attachments": [attachment]}


def _discord(alert: Alert) -> dict[str, Any]:
    """Build one embed. Discord reads it as Markdown, so ``#`` is escaped."""
    text = clip("\n".join(alert.lines).replace("#", "\\#"), _DISCORD_TEXT)
    links = list(_links(alert).items())
    if sum(len(url) for _, url in links) > _LONGEST_URL:
        del links[1:]
    anchors = " · ".join(f"[{label}]({url})" for label, url in links)
    embed: dict[str, Any] = {
        "title": clip(defuse(alert.title), _DISCORD_TITLE, keep_end=_VERDICT),
        "color": _DISCORD_COLOURS[_tone(alert)],
        "fields": [
            {"name": purpose, "value": f"`{command}`"}
            for purpose, command in alert.commands.items()
        ],
    }
    if description := f"{text}\n\n{anchors}".strip():
        embed["description"] = description
    # Discord may reject the whole message if this URL's host name has no dot.
    if links and "." in urlsplit(links[0][1]).netloc:
        embed["url"] = links[0][1]
    return {"embeds": [embed], "allowed_mentions": {"parse": []}}


def _links(alert: Alert) -> dict[str, str]:
    links = {label: quote(url, safe="%/:?#=&+,;@[]") for label, url in alert.links.items()}
    return {label: url for label, url in links.items() if len(url) <= _LONGEST_URL}


def _tone(alert: Alert) -> str:
    if alert.kind == "recovered":
        return "good"
    if alert.status in ("notice", "test"):
        return "news"
    return "bad" if alert.severity in (None, "major") else "warning"
