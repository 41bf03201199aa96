//! The figures, their medians, and the two ways to print them.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use crate::cluster::NAMES;
use crate::load::{CONNECTIONS, Load};
use crate::workload::{Policy, Sizes};

/// Raised when a key of the JSON changes its meaning.
const FORMAT: u32 = 1;

const CAVEAT: &str = "\nOnly a release build without --quick gives figures worth comparing.";

#[derive(Clone, Copy)]
struct Unit {
    symbol: &'static str,
    /// How a key of the JSON ends.
    suffix: &'static str,
    decimals: usize,
}

const SECONDS: Unit = Unit { symbol: "s", suffix: "s", decimals: 2 };
const MILLISECONDS: Unit = Unit { symbol: "ms", suffix: "ms", decimals: 2 };
const RATE: Unit = Unit { symbol: "ops/s", suffix: "ops_s", decimals: 0 };
const SPEED: Unit = Unit { symbol: "MB/s", suffix: "mb_s", decimals: 0 };
const TRAFFIC: Unit = Unit { symbol: "KiB", suffix: "kib", decimals: 1 };
const MEMORY: Unit = Unit { symbol: "MiB", suffix: "mib", decimals: 1 };

#[derive(Clone)]
struct Figure {
    key: String,
    label: String,
    unit: Unit,
    value: f64,
}

/// What one run measured, in the order of the table.
#[derive(Clone, Default)]
pub(crate) struct Figures(Vec<Figure>);

impl Figures {
    pub(crate) fn seconds(&mut self, key: &str, label: &str, time: Duration) {
        self.add(key, label, SECONDS, time.as_secs_f64());
    }

    pub(crate) fn milliseconds(&mut self, key: &str, label: &str, time: Duration) {
        self.add(key, label, MILLISECONDS, time.as_secs_f64() * 1e3);
    }

    pub(crate) fn speed(&mut self, key: &str, label: &str, bytes: u64, time: Duration) {
        self.add(key, label, SPEED, bytes as f64 / 1e6 / time.as_secs_f64());
    }

    pub(crate) fn traffic(&mut self, key: &str, label: &str, bytes: u64) {
        self.add(key, label, TRAFFIC, bytes as f64 / 1024.0);
    }

    /// The bytes of each node that has a reading, in the order of [`NAMES`].
    pub(crate) fn memory(&mut self, when: &str, readings: [Option<u64>; 3]) {
        for (name, bytes) in NAMES.into_iter().zip(readings) {
            if let Some(bytes) = bytes {
                let (key, label) = (format!("{when}_{name}"), format!("Memory of {name}, {when}"));
                self.add(&key, &label, MEMORY, bytes as f64 / f64::from(1 << 20));
            }
        }
    }

    pub(crate) fn load(&mut self, key: &str, label: &str, load: &Load) {
        self.add(key, label, RATE, load.per_second());
        for percent in [50, 99] {
            self.milliseconds(
                &format!("{key}_p{percent}"),
                &format!("  p{percent}"),
                load.percentile(percent),
            );
        }
    }

    fn add(&mut self, key: &str, label: &str, unit: Unit, value: f64) {
        self.0.push(Figure { key: format!("{key}_{}", unit.suffix), label: label.to_owned(), unit, value });
    }

    fn medians(runs: &[Self]) -> Self {
        let mut medians = runs.first().cloned().unwrap_or_default();
        for figure in &mut medians.0 {
            // Never empty, since the first run has this figure.
            let mut values: Vec<f64> = runs.iter().filter_map(|run| run.value(&figure.key)).collect();
            values.sort_by(f64::total_cmp);
            figure.value = values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]);
        }
        medians
    }

    fn value(&self, key: &str) -> Option<f64> {
        self.0.iter().find(|figure| figure.key == key).map(|figure| figure.value)
    }

    fn json(&self) -> Value {
        self.0.iter().map(|figure| (figure.key.clone(), (figure.value * 1e3).round() / 1e3)).collect()
    }
}

/// All runs at one policy.
pub(crate) struct Column {
    pub(crate) policy: Policy,
    pub(crate) runs: Vec<Figures>,
}

impl Column {
    pub(crate) fn new(policy: Policy) -> Self {
        Self { policy, runs: Vec::new() }
    }

    fn medians(&self) -> Figures {
        Figures::medians(&self.runs)
    }
}

/// The runs of a benchmark that has one column.
pub(crate) struct Series {
    pub(crate) runs: Vec<Figures>,
    pub(crate) quick: bool,
}

impl Series {
    pub(crate) fn json(&self) -> String {
        let report = json!({
            "format": FORMAT,
            "machine": Machine::this(),
            "quick": self.quick,
            "debug": cfg!(debug_assertions),
            "median": Figures::medians(&self.runs).json(),
            "runs": self.runs.iter().map(Figures::json).collect::<Value>(),
        });
        report.to_string()
    }

    pub(crate) fn table(&self) -> String {
        let row = |Figure { label, unit: Unit { symbol, decimals, .. }, value, .. }| {
            format!("{label:<44}{symbol:<6}{value:>10.decimals$}")
        };
        let mut lines: Vec<_> = Figures::medians(&self.runs).0.into_iter().map(row).collect();
        if self.quick || cfg!(debug_assertions) {
            lines.push(CAVEAT.to_owned());
        }
        lines.join("\n")
    }
}

#[derive(Serialize)]
struct Machine {
    cpu: String,
    cores: usize,
    memory_mib: u64,
    system: String,
}

impl Machine {
    fn this() -> Option<Self> {
        let memory = MemoryRefreshKind::nothing().with_ram();
        let wanted = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()).with_memory(memory);
        let system = System::new_with_specifics(wanted).ok()?;
        Some(Self {
            cpu: system.cpus().first()?.brand().trim().to_owned(),
            cores: std::thread::available_parallelism().ok()?.get(),
            memory_mib: system.total_memory() >> 20,
            system: System::kernel_long_version().ok()?,
        })
    }
}

pub(crate) struct Report {
    machine: Option<Machine>,
    dir: PathBuf,
    sizes: Sizes,
    quick: bool,
    columns: [Column; 2],
}

impl Report {
    pub(crate) fn new(dir: PathBuf, sizes: Sizes, quick: bool, columns: [Column; 2]) -> Self {
        Self { machine: Machine::this(), dir, sizes, quick, columns }
    }

    pub(crate) fn json(&self) -> String {
        let results = self.columns.iter().map(|column| {
            let runs: Value = column.runs.iter().map(Figures::json).collect();
            json!({ "policy": column.policy, "median": column.medians().json(), "runs": runs })
        });
        let report = json!({
            "format": FORMAT,
            "machine": self.machine,
            "dir": self.dir.to_string_lossy(),
            "sizes": self.sizes,
            "connections": CONNECTIONS,
            "quick": self.quick,
            "debug": cfg!(debug_assertions),
            "results": results.collect::<Value>(),
        });
        report.to_string()
    }

    pub(crate) fn table(&self) -> String {
        let mut lines = self.heading();
        let [left, right] = self.columns.each_ref().map(|column| column.policy.title());
        lines.extend([String::new(), format!("{:<44}{left:>14}{right:>18}", "")]);
        let medians = self.columns.each_ref().map(Column::medians);
        for Figure { key, label, unit: Unit { symbol, decimals, .. }, .. } in &medians[0].0 {
            let cell = |figures: &Figures| figures.value(key).map(|value| format!("{value:.decimals$}"));
            let [left, right] = medians.each_ref().map(|figures| cell(figures).unwrap_or_default());
            lines.push(format!("{label:<38}{symbol:<6}{left:>14}{right:>18}"));
        }
        if self.quick || cfg!(debug_assertions) {
            lines.push(CAVEAT.to_owned());
        }
        lines.join("\n")
    }

    fn heading(&self) -> Vec<String> {
        let machine = self.machine.as_ref().map(|Machine { cpu, cores, memory_mib, system }| {
            format!("{cpu}, {cores} cores, {memory_mib} MiB, {system}")
        });
        let Sizes { small_files, large_bytes, adopted_files, .. } = self.sizes;
        let runs = self.columns[0].runs.len();
        vec![
            format!("Machine   {}", machine.as_deref().unwrap_or("unknown")),
            format!("Disk      that of {:?}", self.dir),
            "Cluster   a and b with a volume each, and the gateway c; requests go to a".to_owned(),
            format!(
                "Files     {small_files} of 4 KiB over {CONNECTIONS} connections, one of {} MiB, \
                 {adopted_files} of 4 KiB to adopt",
                large_bytes >> 20
            ),
            if runs == 1 {
                "Runs      1".to_owned()
            } else {
                format!("Runs      {runs}, of which these are the medians")
            },
        ]
    }
}
