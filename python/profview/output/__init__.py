"""Writes files and folders without ever harming what is there.

An output is written beside its target and renamed into place, so a full disk or a kill leaves the
old one whole. A folder that cannot be renamed is written inside itself and then moved up. Each
carries a marker, and only what carries one is ever replaced. The next run clears the draft that a
kill leaves.
"""
