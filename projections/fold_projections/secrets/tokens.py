"""Tokens that their issuer made recognisable. Most of the patterns are detect-secrets'."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from string import ascii_letters, digits

from fold_projections.secrets.values import Secret

# Its module, the detector in it, and our name for what that finds.
_DETECTORS = {
    "aws.AWSKeyDetector": "AWS access key",
    "discord.DiscordBotTokenDetector": "Discord token",
    "gitlab_token.GitLabTokenDetector": "GitLab token",
    "mailchimp.MailchimpDetector": "Mailchimp key",
    "pypi_token.PypiTokenDetector": "PyPI token",
    "sendgrid.SendGridDetector": "SendGrid key",
    "slack.SlackDetector": "Slack token",
    "square_oauth.SquareOAuthDetector": "Square secret",
    "stripe.StripeDetector": "Stripe key",
    "telegram_token.TelegramBotTokenDetector": "Telegram token",
    "twilio.TwilioKeyDetector": "Twilio key",
}
_OURS = {
    "Anthropic key": r"sk-ant-[\w-]{16}",
    "API key": r"sk-[\w-]{17}|(?:xai|pplx|tvly)-\w{24}",
    "service token": r"(?:hf|gsk|r8|whsec|shpat|dop_v1|sk_test)_[A-Za-z0-9]{20}",
    "GitHub token": r"(?:gh[pousr]|github_pat)_\w{20}",
    "Google key": r"AIza[\w-]{30}|GOCSPX-[\w-]{20}|ya29\.[\w.-]{30}",
    "npm token": r"npm_[A-Za-z0-9]{30}",
    "cloud access key": r"LTAI[A-Za-z0-9]{16}|AKID[A-Za-z0-9]{28}|AKC[A-Za-z0-9]{40}",
    "Vault token": r"hvs\.[\w-]{24}",
    "JSON Web Token": r"eyJ[\w=-]{8,2000}+\.[\w=-]+\.[\w=+/-]*",
}
_IN_A_TOKEN = (ascii_letters + digits + "_-").encode()
_AS_RUNS = bytes(b"x"[0] if byte in _IN_A_TOKEN else b" "[0] for byte in range(256))
_SHORTEST = b"x" * 20
_HEAD = re.compile(r"(?<![A-Za-z0-9])(?:SG\.|ya29\.|hvs\.|\d{8,10}:)$")
_REST = re.compile(r"[\w-]*", re.ASCII)


def tokens_in(text: str, ascii_text: bytes) -> Iterator[Secret]:
    """Long runs of letters are found at the speed of `bytes.find`, and only they are matched."""
    runs, end = ascii_text.translate(_AS_RUNS) + b" ", 0
    while (start := runs.find(_SHORTEST, end)) >= 0:
        end = runs.find(b" ", start)
        head = text[start - 1 : start] in (".", ":") and _HEAD.search(
            text, max(0, start - 12), start
        )
        pattern, kinds = _patterns()
        if found := (head and pattern.match(text, head.start())) or pattern.match(text, start):
            rest = _REST.match(text, found.end())  # Tokens outgrow their patterns.
            end = max(end, rest.end() if rest else 0)
            yield Secret(found.start(), end, kinds[found.lastgroup or ""])


@cache
def _patterns() -> tuple[re.Pattern[str], dict[str, str]]:
    patterns = dict(_OURS)
    for place, kind in _DETECTORS.items():
        module, name = place.split(".")
        detector = getattr(import_module(f"detect_secrets.plugins.{module}"), name)
        # The others start at a name or an address, and not at the token.
        own = (p.pattern for p in detector.denylist if not p.pattern.startswith(("aws", "https")))
        patterns[kind] = "|".join(own)
    groups = "|".join(f"(?P<k{n}>{pattern})" for n, pattern in enumerate(patterns.values()))
    return re.compile(groups, re.ASCII), {f"k{n}": kind for n, kind in enumerate(patterns)}
