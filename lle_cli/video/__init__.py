"""Clips: video files, streams of frames and directories of frames.

Every stage imports `options` and `clip`, so they must not import PyAV, which is slow to load.
"""
