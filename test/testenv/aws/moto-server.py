"""moto_server, able to start more than one execution.

Its interpreter deep-copies the state machine for each start. That reaches the locks of every earlier execution, and
fails. A shallow copy pins the definition just as well.
"""

import copy

from moto.server import main
from moto.stepfunctions.models import StateMachine

StateMachine.__deepcopy__ = lambda machine, _memo: copy.copy(machine)
main()
