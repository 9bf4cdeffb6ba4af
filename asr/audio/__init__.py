"""Reading audio from files, pipes and arrays as float32 samples at a chosen sample rate."""

from asr.audio.decoding import AudioInfo, Clip, has_audio_track, probe_audio
from asr.audio.formats import AUDIO_SUFFIXES
from asr.audio.raw import RawAudio
from asr.audio.reading import AudioSource, is_pipe, open_audio, open_channels, read_audio

__all__ = [
    "AUDIO_SUFFIXES",
    "AudioInfo",
    "AudioSource",
    "Clip",
    "RawAudio",
    "has_audio_track",
    "is_pipe",
    "open_audio",
    "open_channels",
    "probe_audio",
    "read_audio",
]
