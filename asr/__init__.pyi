from . import audio as audio
from . import corpus as corpus
from . import errors as errors
from . import hmm as hmm
from . import scoring as scoring
from .alignment.aligned_text import AlignedText as AlignedText
from .alignment.aligned_text import Gap as Gap
from .annotations import Phone as Phone
from .annotations import Segment as Segment
from .annotations import Transcript as Transcript
from .annotations import Word as Word
from .decoder.results import Alternative as Alternative
from .decoder.results import Result as Result
from .errors import InputError as InputError
from .features.mfcc import mfcc as mfcc
from .recognizer import Recognizer as Recognizer
from .recognizer import load as load
from .scoring import wer as wer
from .tasks.adapt import adapt as adapt
from .tasks.evaluate import evaluate as evaluate
from .tasks.info import info as info
from .tasks.select import select as select
from .training.recipe import train as train

__version__: str
