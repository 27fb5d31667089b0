//! The one way into long computations: without the GIL, and open to Ctrl-C.
//!
//! The work runs on other threads while the calling thread waits. Python only delivers signals
//! there, and users expect their callbacks there, so it wakes for both.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use glasswood::{Error, Interrupt};
use pyo3::prelude::*;

use crate::errors::raise;

const TICK: Duration = Duration::from_millis(50);

type Request<'a> = Box<dyn FnOnce(Python) + Send + 'a>;

/// The work's line to the calling thread.
#[derive(Clone)]
pub struct Caller<'a> {
    pub interrupt: Interrupt,
    requests: Sender<Request<'a>>,
}

impl<'a> Caller<'a> {
    /// Runs `call` on the calling thread and waits for its result.
    pub fn ask<T: Send + 'a>(
        &self,
        call: impl FnOnce(Python) -> PyResult<T> + Send + 'a,
    ) -> glasswood::Result<T> {
        let (reply, answer) = mpsc::channel();
        let request = Box::new(move |py: Python| _ = reply.send(call(py)));
        self.requests.send(request).map_err(|_| Error::Interrupted)?;
        answer
            .recv()
            .map_err(|_| Error::Interrupted)?
            .map_err(|error| Error::Callback(error.into()))
    }
}

/// Runs `work`, calling `on_tick` twenty times a second meanwhile.
pub fn run<'a, T: Send>(
    py: Python,
    mut on_tick: impl FnMut(Python) -> PyResult<()> + Send,
    work: impl FnOnce(Caller<'a>) -> glasswood::Result<T> + Send,
) -> PyResult<T> {
    py.detach(|| {
        std::thread::scope(|scope| {
            let (requests, inbox) = mpsc::channel();
            let interrupt = Interrupt::default();
            let caller = Caller { interrupt: interrupt.clone(), requests };
            let worker = std::thread::Builder::new().spawn_scoped(scope, || work(caller))?;
            let mut next_tick = Instant::now() + TICK;
            loop {
                match inbox.recv_timeout(next_tick.saturating_duration_since(Instant::now())) {
                    Ok(request) => Python::attach(request),
                    Err(RecvTimeoutError::Disconnected) => break,
                    Err(RecvTimeoutError::Timeout) => {}
                }
                if Instant::now() >= next_tick {
                    // Returning drops the inbox, and the scope then waits for the work to notice.
                    Python::attach(|py| py.check_signals().and_then(|()| on_tick(py)))
                        .inspect_err(|_| interrupt.raise())?;
                    next_tick = Instant::now() + TICK;
                }
            }
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(raise)
        })
    })
}
