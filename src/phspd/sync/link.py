"""The master's standing connection to one node."""

import threading
import time
from contextlib import suppress

from phspd.errors import PhspdError
from phspd.sync.clock import ClockEstimator, ClockFit
from phspd.sync.messages import Done, Grab, Ping, Plan, Pong, Status, Update, Welcome
from phspd.sync.wire import Address, Connection, LinkError, connect

ROUND_S = 0.2
PINGS_A_ROUND = 10
PROMPT_LINK_S = 0.001
SETTLING_S = (0.8, 10.0)
RETRY_S = 0.3


class NodeLink:
    """Keeps measuring the node's clock and repeating `plan`, and reconnects after any failure."""

    def __init__(self, host: str, address: Address, secret: bytes):
        self.host, self.address, self._secret = host, address, secret
        self.plan: Plan | None = None
        self.clock: ClockFit | None = None
        """From the node's clock to this computer's."""
        self.status: Status | None = None
        """The newest, kept while the node is out of reach."""
        self.problem: str | None = f"Host '{host}' has not answered yet."
        self.failed = False
        """Whether any attempt has, as opposed to the first being still under way."""
        self._estimator, self._run = ClockEstimator(), ""
        self._closed = threading.Event()
        threading.Thread(target=self._keep_in_touch, daemon=True).start()

    @property
    def settled(self) -> bool:
        """Whether the clock has been watched long enough: longer where the link is slow."""
        prompt = self.clock is not None and self.clock.uncertainty < PROMPT_LINK_S
        enough = SETTLING_S[0] if prompt else SETTLING_S[1]
        return self._estimator.span >= enough

    def connect(self) -> Connection:
        """Another connection, for requests that must not hold up the clock's."""
        return self._connect()[0]

    def explain(self, error: PhspdError) -> str:
        where = f"Host '{self.host}' at {self.address[0]}:{self.address[1]}"
        return f"{where}: {str(error).rstrip('.')}."

    def follow(self, plan: Plan) -> None:
        self.plan = plan
        if plan.mode == "paper":
            threading.Thread(target=self._send_grabs, args=(plan.take,), daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _connect(self) -> tuple[Connection, Welcome]:
        connection, welcome = connect(self.address, self._secret)
        if welcome.host != self.host:
            connection.close()
            raise LinkError(f"it runs as {welcome.host!r}. Start it with --host {self.host}")
        return connection, welcome

    def _keep_in_touch(self) -> None:
        while not self._closed.is_set():
            try:
                connection, welcome = self._connect()
                if welcome.run != self._run:
                    self._estimator, self._run = ClockEstimator(), welcome.run
                with connection:
                    self._round(connection)
                    while not self._closed.wait(ROUND_S):
                        self._round(connection)
            except PhspdError as error:
                self.problem, self.failed = self.explain(error), True
                self._closed.wait(RETRY_S)

    def _round(self, connection: Connection) -> None:
        for _ in range(PINGS_A_ROUND):
            sent = time.perf_counter()
            pong = connection.ask(Ping(), Pong)
            self._estimator.add(pong.time, time.perf_counter(), sent)
        self.clock = self._estimator.fit()
        self.status = connection.ask(Update(self.clock, self.plan), Status)
        self.problem = None

    def _send_grabs(self, take: str) -> None:
        """The paper's mode: one message at each tick. A tick that has passed is not made up."""
        frame = 0
        while (plan := self.plan) and plan.take == take and frame < plan.frames:
            with suppress(PhspdError), self.connect() as connection:
                while (plan := self.plan) and plan.take == take and not self._closed.is_set():
                    frame = max(frame, round((time.perf_counter() - plan.start) * plan.fps))
                    if frame >= plan.frames:
                        return
                    time.sleep(max(0.0, plan.start + frame / plan.fps - time.perf_counter()))
                    connection.ask(Grab(take, frame), Done)
                    frame += 1
            if self._closed.wait(RETRY_S):
                return
