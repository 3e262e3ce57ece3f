//! One device: its data, its kernels, and the work queued for it. Nothing here names a vendor.

mod argument;
mod copy;
mod data;
pub mod geometry;
mod launch;
mod scheduler;
mod table;
pub mod tasks;

use std::ffi::CString;
use std::fmt;
use std::sync::{Mutex, OnceLock};

use crate::backend::{Backend, DeviceType, Found, Properties};
pub use argument::{Argument, Blamed};
pub use copy::{Copying, Rectangle};
pub use data::{Allocation, Operation, Work};
pub use geometry::Wish;
pub use launch::{Call, Kernel};
pub use table::Count;

/// Devices live as long as the process.
pub struct Device {
    /// Its place among the devices present. The host is last.
    pub index: usize,
    /// Given when an image first suits it, and never changed. The host has none.
    pub number: OnceLock<usize>,
    pub properties: Properties,
    /// Its name, architecture and driver, for C.
    pub texts: [CString; 3],
    pub backend: Box<dyn Backend>,
    /// The host has none: everything is present there.
    table: Option<Mutex<table::Table<data::Memory>>>,
}

impl Device {
    pub fn new(index: usize, Found { properties, backend }: Found) -> Self {
        let texts = [&properties.name, &properties.architecture.to_string(), &properties.driver];
        let texts = texts.map(|text| CString::new(text.as_str()).unwrap_or_default());
        let table = (properties.kind != DeviceType::Host).then(Mutex::default);
        Self { index, number: OnceLock::new(), properties, texts, backend, table }
    }

    pub fn kind(&self) -> DeviceType {
        self.properties.kind
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Properties { name, architecture, .. } = &self.properties;
        match self.number.get() {
            Some(number) => write!(f, "device {number} ({name}, {architecture})"),
            None if self.kind() == DeviceType::Host => write!(f, "the host ({architecture})"),
            None => write!(f, "{name} ({architecture})"),
        }
    }
}
