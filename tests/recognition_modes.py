"""The same samples, recognized as a file or as live audio."""

RATE = 16_000


def recognize_file(recognizer, samples):
    return recognizer.recognize((samples, RATE)).words


def recognize_stream(recognizer, samples):
    return tuple(word for result in recognizer.stream([samples], RATE) for word in result.words)


def join_words(words):
    return " ".join(word.word for word in words)
