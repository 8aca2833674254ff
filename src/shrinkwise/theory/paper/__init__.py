"""Every numbered result of Fourdrinier and Strawderman (2003), and Sarkar's lecture, recomputed."""

from shrinkwise.theory.paper import corrections, formulas, lecture, rivals
from shrinkwise.theory.paper.claim import Claim
from shrinkwise.theory.paper.rivals import Comment5Map, comment_5_map

__all__ = ["Claim", "Comment5Map", "check", "comment_5_map"]


def check() -> list[Claim]:
    """The claims in the order in which they are printed."""
    sections = (
        formulas.sections_1_and_2,
        rivals.section_3,
        corrections.section_4,
        corrections.section_5,
        formulas.appendix,
        lecture.claims,
    )
    return [claim for section in sections for claim in section()]
