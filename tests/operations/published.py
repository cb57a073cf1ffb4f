"""What each service says that it takes. Each check gives the texts that a reader is shown."""

import json
import re


def _fits(text: str, limit: int) -> str:
    assert text.strip()
    assert len(text.encode("utf-16-le")) <= 2 * limit
    return text


def _is_url(url: str, limit: int) -> None:
    assert re.fullmatch(r"https?://[!-~]+", _fits(url, limit))


def slack(message: dict) -> list[str]:
    """Block Kit. The fallback is shown in place of the blocks, never with them."""

    def plain(text: dict, limit: int) -> str:
        assert (text["type"], text["emoji"]) == ("plain_text", False)
        return _fits(text["text"], limit)

    assert 1 <= len(message["blocks"]) <= 50
    assert message["mrkdwn"] is False
    shown = [_fits(message["text"], 4000)]
    for block in message["blocks"]:
        match block["type"]:
            case "header":
                assert plain(block["text"], 150).endswith(message["text"].rpartition(": ")[2])
            case "section":
                shown.append(plain(block["text"], 3000))
            case "actions":
                assert 1 <= len(block["elements"]) <= 25
                for button in block["elements"]:
                    assert button["type"] == "button"
                    _is_url(button["url"], 3000)
                    shown.append(plain(button["text"], 75))
            case kind:
                assert kind == "rich_text"
                for part in block["elements"]:
                    assert part["type"] in ("rich_text_section", "rich_text_preformatted")
                    [run] = part["elements"]
                    assert run["type"] == "text"
                    shown.append(_fits(run["text"], 3000))
    return shown


def teams(message: dict) -> list[str]:
    """A message with one Adaptive Card, of 28 KB at most."""
    assert len(json.dumps(message)) <= 28_000
    [attachment] = message["attachments"]
    card = attachment["content"]
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    assert (message["type"], card["type"]) == ("message", "AdaptiveCard")
    assert "1.2" <= card["version"] <= "1.5"
    for action in card["actions"]:
        assert action["type"] == "Action.OpenUrl"
        _is_url(action["url"], 2048)
    assert {block["type"] for block in card["body"]} == {"RichTextBlock"}
    runs = [run for block in card["body"] for run in block["inlines"]]
    assert {run["type"] for run in runs} == {"TextRun"}
    return [_fits(run["text"], 28_000) for run in runs]


def discord(message: dict) -> list[str]:
    """One embed, which may mention nobody."""
    assert message["allowed_mentions"] == {"parse": []}
    [embed] = message["embeds"]
    assert 0 <= embed["color"] <= 0xFFFFFF
    assert len(embed["fields"]) <= 25
    shown = [_fits(embed["title"], 256), _fits(embed["description"], 4096)]
    for field in embed["fields"]:
        shown += [_fits(field["name"], 256), _fits(field["value"], 1024)]
    _fits("".join(shown), 6000)
    assert not re.search(r"(?m)^(- )?-?#", embed["description"])
    own_links = r"\[Open [\w ]+\]\(http://127[^\s()]+\)"
    return [re.sub(own_links, "", text).strip("`") for text in shown]


def pagerduty(event: dict) -> list[str]:
    """Events API v2."""
    assert len(json.dumps(event)) <= 512_000
    assert event["routing_key"]
    _fits(event["dedup_key"], 255)
    if event["event_action"] == "resolve":
        return []
    payload = event["payload"]
    assert event["event_action"] == "trigger"
    assert payload["severity"] in ("critical", "error", "warning", "info")
    _fits(payload["source"], 255)
    for link in event["links"]:
        _is_url(link["href"], 2048)
    return [_fits(payload["summary"], 1024), *payload["custom_details"].values()]


FORMATS = {"slack": slack, "teams": teams, "discord": discord, "pagerduty": pagerduty}
