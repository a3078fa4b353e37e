"""The join by id: rows wait on disk for their labels, and early labels for their rows."""

from service.join.joined import Joined, rows_of
from service.join.pairing import Join
from service.join.state import JoinCounts, JoinRules, JoinState

__all__ = ["Join", "JoinCounts", "JoinRules", "JoinState", "Joined", "rows_of"]
