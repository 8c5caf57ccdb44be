"""decrest's C library, from Python. Options and results have the fields of the C structs."""

from ._c import *  # noqa: F403
from ._commands import ab_test as ab_test
from ._commands import calibrate as calibrate
from ._commands import compare as compare
from ._commands import doctor as doctor
from ._commands import fit as fit
from ._commands import run as run
from ._commands import scan as scan
from ._commands import simulate as simulate
from ._commands import split as split
from ._commands import status as status
from ._commands import sweep as sweep
from ._commands import trace as trace
from ._commands import verify as verify
from ._engine import Engine as Engine
from ._library import Error as Error
from ._library import get_include_directory as get_include_directory
from ._results import to_json as to_json
from ._runtime import Runtime as Runtime
from ._runtime import Served as Served
from ._session import InferenceSession as InferenceSession
from ._session import ModelMetadata as ModelMetadata
from ._session import NodeArg as NodeArg
