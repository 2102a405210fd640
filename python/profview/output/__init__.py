"""Writes files and folders without ever harming what is there.

An output is first written as a draft beside its target, and then renamed into place, so a full disk
or a kill leaves the old one whole. A folder that cannot be renamed, such as a mount point, gets its
draft inside itself. Each output carries a marker, and only what carries one is ever replaced. The
next run clears the draft that a killed run leaves.
"""
