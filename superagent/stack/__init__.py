"""The local stack: the whole product on one machine, under one supervisor. This package imports no Django."""

from superagent.stack.errors import StackError
from superagent.stack.on_demand import temporary
from superagent.stack.status import Status, running
