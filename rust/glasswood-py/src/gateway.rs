//! The one way into long computations: without the GIL, and open to Ctrl-C.
//!
//! The work runs on another thread while the calling thread waits. Python only delivers signals
//! there, and users expect their callbacks there, so it wakes for both. The work owns all that it
//! reads, so Ctrl-C returns at once and leaves it to wind down.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use glasswood::{Error, Interrupt};
use pyo3::prelude::*;

use crate::errors::raise;

const TICK: Duration = Duration::from_millis(50);

type Request = Box<dyn FnOnce(Python) + Send>;

/// The work's line to the calling thread.
#[derive(Clone)]
pub struct Caller {
    pub interrupt: Interrupt,
    requests: Sender<Request>,
}

impl Caller {
    /// Runs `call` on the calling thread and waits for its result.
    pub fn ask<T: Send + 'static>(
        &self,
        call: impl FnOnce(Python) -> PyResult<T> + Send + 'static,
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

/// Runs `work`, calling `on_tick` twenty times a second meanwhile. To borrow Python's arrays, it
/// attaches to the interpreter itself.
pub fn run<T: Send + 'static>(
    py: Python,
    mut on_tick: impl FnMut(Python) -> PyResult<()> + Send,
    work: impl FnOnce(Caller) -> PyResult<T> + Send + 'static,
) -> PyResult<T> {
    py.detach(|| {
        let (requests, inbox) = mpsc::channel();
        let interrupt = Interrupt::default();
        let caller = Caller { interrupt: interrupt.clone(), requests };
        let worker = std::thread::Builder::new().spawn(move || {
            // The calling thread takes the end of the line for the end of the work.
            let _line = caller.clone();
            work(caller)
        })?;
        let mut next_tick = Instant::now() + TICK;
        loop {
            match inbox.recv_timeout(next_tick.saturating_duration_since(Instant::now())) {
                Ok(request) => Python::attach(request),
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {}
            }
            if Instant::now() >= next_tick {
                Python::attach(|py| py.check_signals().and_then(|()| on_tick(py)))
                    .inspect_err(|_| interrupt.raise())?;
                next_tick = Instant::now() + TICK;
            }
        }
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// The same for work that needs nothing from Python.
pub fn compute<T: Send + 'static>(
    py: Python,
    work: impl FnOnce() -> glasswood::Result<T> + Send + 'static,
) -> PyResult<T> {
    run(py, |_| Ok(()), |_| work().map_err(raise))
}
