//! Child processes that end with their owner, and what Linux says they used.

use std::{
    fs::{self, File},
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use tokio::{net::TcpStream, time::sleep};

use crate::agents::server::Reader;

const START_LIMIT: Duration = Duration::from_secs(30);
/// `/proc` counts CPU time in hundredths of a second.
const TICK: Duration = Duration::from_millis(10);

/// A child that listens on loopback. Dropping it kills it.
pub(crate) struct Process {
    child: Child,
    command: Command,
    log: PathBuf,
    pub(crate) address: SocketAddr,
}

impl Process {
    /// Runs the command made for a free address, and waits until it listens there.
    pub(crate) async fn start(
        log: &Path,
        command: impl FnOnce(SocketAddr) -> Command,
    ) -> Result<Self> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let output = File::create(log)?;
        let mut command = command(address);
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let child =
            command.spawn().with_context(|| format!("cannot run {:?}", command.get_program()))?;
        let mut process = Self { child, command, log: log.to_owned(), address };

        let started = Instant::now();
        while TcpStream::connect(address).await.is_err() {
            process.ensure_running()?;
            if started.elapsed() > START_LIMIT {
                bail!(
                    "{:?} did not start listening; see {}",
                    process.command.get_program(),
                    log.display()
                );
            }
            sleep(Duration::from_millis(20)).await;
        }
        Ok(process)
    }

    /// Kills it and starts it again. Returns the milliseconds until it has answered at `path`.
    pub(crate) async fn restart(&mut self, path: &str) -> Result<f64> {
        self.child.kill()?;
        self.child.wait()?;
        let began = Instant::now();
        self.child = self.command.spawn()?;
        while async { Reader::connect(self.address).await?.get(path).await.map(drop) }
            .await
            .is_err()
        {
            self.ensure_running()?;
            ensure!(began.elapsed() < START_LIMIT, "it did not answer at {path}");
            sleep(Duration::from_millis(2)).await;
        }
        Ok(began.elapsed().as_secs_f64() * 1000.0)
    }

    pub(crate) fn ensure_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("a child ended ({status}); see {}", self.log.display()),
            None => Ok(()),
        }
    }

    pub(crate) fn cpu_time(&self) -> Result<Duration> {
        cpu_time(self.child.id())
    }

    /// The most memory that was ever resident, in MB.
    pub(crate) fn peak_memory(&self) -> Result<f64> {
        self.memory("VmHWM:")
    }

    pub(crate) fn resident_memory(&self) -> Result<f64> {
        self.memory("VmRSS:")
    }

    fn memory(&self, name: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let field = status.split_whitespace().skip_while(|word| *word != name).nth(1);
        Ok(field.context("no memory figure in /proc")?.parse::<f64>()? * 1024.0 / 1e6)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Either fails only if the child is already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// User plus system time, over all threads.
pub(crate) fn cpu_time(pid: u32) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    // The program's name may hold spaces, so count fields from its end.
    let (_, fields) = stat.rsplit_once(')').context("unexpected format in /proc")?;
    let ticks = fields.split_whitespace().skip(11).take(2).map(str::parse::<u32>);
    Ok(TICK * ticks.sum::<Result<u32, _>>()?)
}
