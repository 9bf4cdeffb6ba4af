"""A Kaldi data directory: wav.scp, text and, optionally, utt2spk, segments and reco2file_and_channel."""

import re
import shlex
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from asr.annotations.parsing import normalize_name, parse_channel, parse_end_time, parse_time, warn_skipped
from asr.audio import AUDIO_SUFFIXES
from asr.corpus.line_files import read_keyed_lines, read_keyed_values
from asr.corpus.paths import AudioLocator
from asr.corpus.utterance import Utterance, cut_recording
from asr.errors import InputError

KALDI_FILES = ("wav.scp", "text", "segments", "utt2spk", "reco2file_and_channel")

# The programs that only convert a file, each with a pattern for the arguments that would cut or alter the audio.
_ALTERING_ARGUMENTS = {
    "cat": "$^",
    "flac": "--(skip|until|cue).*",
    "sph2pipe": "-[ts].*",
    "ffmpeg": "-(ss|sseof|t|to|af|filter.*|map.*|lavfi|itsoffset)",
    "sox": "trim|speed|tempo|stretch|pitch|bend|pad|delay|silence|vad|reverse|repeat|splice|swap|synth|-[mM]",
}
_INPUT_SUFFIXES = (*AUDIO_SUFFIXES, ".wv1", ".wv2")
_CHANNEL_ARGUMENT = re.compile(r"(?:sph2pipe\S* (?:\S+ )*?-c ?|sox (?:\S+ )*?remix )(\d)(?!\S)")
_SEGMENT_FIELDS = re.compile(r"(\S+)\s+(\S+)\s+(\S+)(?:\s+([0-9]{1,2}))?")


def read_kaldi(path: Path, *, require_text: bool) -> list[Utterance]:
    """Return the utterances of the data directory that holds the file `path`, named by their ids."""
    scp_path, text_path, segments_path, utt2spk_path, channels_path = (path.with_name(name) for name in KALDI_FILES)
    recordings = _read_wav_scp(scp_path)
    if channels_path.exists():
        recordings |= _read_channels(channels_path, recordings)
    utterances = _read_segments(segments_path, recordings) if segments_path.exists() else recordings
    texts = read_keyed_values(text_path) if require_text or text_path.exists() else {}
    speakers = read_keyed_values(utt2spk_path) if utt2spk_path.exists() else {}
    if require_text:
        warn_skipped((key for key in utterances if key not in texts), "transcript", text_path)
        warn_skipped((key for key in texts if key not in utterances), "audio", text_path)
    return [
        replace(utterance, name=key, text=texts.get(key), speaker=speakers.get(key) or None)
        for key, utterance in utterances.items()
        if key in texts or not require_text
    ]


def _read_wav_scp(path: Path) -> dict[str, Utterance]:
    # Kaldi's paths are relative to the recipe's directory, which is usually two levels above data/train.
    locator = AudioLocator(path.parent, *path.resolve().parents[1:4], Path())
    recordings = {}
    for key, (line_number, value) in read_keyed_lines(path).items():
        name, channel = _parse_command(value, path, line_number) if value.endswith("|") else (value.strip("\"'"), None)
        if not name:
            raise InputError("has no path; write an id, a space and the audio file's path", path, line_number)
        recordings[key] = Utterance(locator.find_audio(name), key, channel=channel)
    return recordings


def _parse_command(command: str, path: Path, line_number: int) -> tuple[str, int | None]:
    """Return the file that the pipeline `command` converts, and the channel that it selects. It is never run."""
    with suppress(ValueError, LookupError):
        input_names = []
        for stage in command.removesuffix("|").split("|"):
            program, *arguments = shlex.split(stage)
            if any(re.fullmatch(_ALTERING_ARGUMENTS[Path(program).name], argument) for argument in arguments):
                raise ValueError
            input_names += [argument for argument in arguments if Path(argument).suffix.lower() in _INPUT_SUFFIXES]
        (name,) = input_names
        channel_match = _CHANNEL_ARGUMENT.search(" ".join(command.split()))
        return name, int(channel_match[1]) if channel_match else None
    problem = "is a command that does more than convert a file, and none is ever run"
    raise InputError(f"{problem}; run it yourself, and replace it with the path of its output", path, line_number)


def _read_channels(path: Path, recordings: dict[str, Utterance]) -> dict[str, Utterance]:
    """Return the `recordings` that are one channel of their file. A file with another name is already one channel."""
    path_counts = Counter(recording.path for recording in recordings.values())
    updated = {}
    for key, (line_number, value) in read_keyed_lines(path).items():
        fields = value.split()
        channel = parse_channel(fields[1]) if len(fields) == 2 else None
        if not channel:
            raise InputError("needs three fields: the recording's id, the file's name, and A or B", path, line_number)
        recording = recordings.get(key)
        if recording is None or recording.channel:
            continue
        if normalize_name(recording.path.stem) == normalize_name(fields[0]) or path_counts[recording.path] > 1:
            updated[key] = replace(recording, channel=channel)
    return updated


def _read_segments(path: Path, recordings: dict[str, Utterance]) -> dict[str, Utterance]:
    utterances = {}
    orphan_keys = []
    for key, (line_number, value) in read_keyed_lines(path).items():
        match = _SEGMENT_FIELDS.fullmatch(value)
        if not match:
            field_names = "the utterance's id, the recording's id, start, end and any channel's number"
            raise InputError(f"needs four or five fields: {field_names}", path, line_number)
        recording_id, start_field, end_field, channel_field = match.groups()
        recording = recordings.get(normalize_name(recording_id))
        if recording is None:
            orphan_keys.append(key)
            continue
        if channel_field and not recording.channel:
            recording = replace(recording, channel=int(channel_field) + 1)  # Kaldi's channels are 0-based
        start = parse_time(start_field, path, line_number)
        end = parse_end_time(end_field, path, line_number)
        utterances[key] = cut_recording(recording, start, end, path, line_number)
    warn_skipped(orphan_keys, "recording in wav.scp", path)
    return utterances
