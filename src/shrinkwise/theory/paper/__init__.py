"""Every numbered result of Fourdrinier and Strawderman (2003), and Sarkar's lecture, recomputed."""

from shrinkwise.theory.paper import comparisons, identities, improvements, lecture
from shrinkwise.theory.paper.claim import Claim
from shrinkwise.theory.paper.comparisons import Comment5Map, comment_5_map

__all__ = ["Claim", "Comment5Map", "check", "comment_5_map"]


def check() -> list[Claim]:
    """The claims in the order in which they are printed."""
    sections = (
        identities.sections_1_and_2,
        comparisons.section_3,
        improvements.section_4,
        improvements.section_5,
        identities.appendix,
        lecture.claims,
    )
    return [claim for section in sections for claim in section()]
