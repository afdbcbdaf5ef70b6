"""A generator of support tickets, whose text decides their class."""

import numpy as np
import pandas as pd

# The entropy of the labels is 0.29.
MAX_TICKET_LOSS = 0.4
TOPIC_WORDS = {
    "billing": ["invoice", "refund", "charged", "receipt"],
    "delivery": ["parcel", "courier", "tracking", "arrived"],
    "login": ["password", "locked", "username", "verify"],
}
FILLER_WORDS = [
    "please",
    "help",
    "my",
    "the",
    "today",
    "problem",
    "again",
    "thanks",
    "still",
    "not",
    "why",
    "can",
    "you",
    "with",
]


def generate_tickets(row_count, seed=0):
    """Each message has two words of its topic among filler. A tenth of the labels are redrawn."""
    rng = np.random.default_rng(seed)
    topics = rng.choice(list(TOPIC_WORDS), row_count)
    messages = [
        " ".join(
            rng.permutation([*rng.choice(TOPIC_WORDS[topic], 2), *rng.choice(FILLER_WORDS, 5)])
        )
        for topic in topics
    ]
    labels = np.where(rng.random(row_count) < 0.1, rng.choice(list(TOPIC_WORDS), row_count), topics)
    return pd.DataFrame({"message": messages, "age": rng.normal(size=row_count)}), labels
