//! The memory that this process can still allocate.
//!
//! It is the minimum of the system's available memory, the headroom of each enclosing control group
//! (containers, Slurm, systemd), and the address space that `ulimit -v` and `ulimit -d` leave.

use std::fs::read_to_string;
use std::path::Path;

/// Assumed where the operating system does not report its memory.
const FALLBACK_BYTES: u64 = 2 << 30;

/// The files of one version of the control group interface.
struct CgroupInterface {
    /// The controller's name in `/proc/self/cgroup`, which is also its mount's subdirectory.
    controller: &'static str,
    limit_files: &'static [&'static str],
    /// The key in `memory.stat` for a subtree's usage, without the reclaimable page cache.
    usage_key: &'static str,
}

const CGROUP_INTERFACES: [CgroupInterface; 2] = [
    CgroupInterface {
        controller: "",
        limit_files: &["memory.max", "memory.high"],
        usage_key: "anon",
    },
    CgroupInterface {
        controller: "memory",
        limit_files: &["memory.limit_in_bytes"],
        usage_key: "total_rss",
    },
];

/// The physical memory that is available within the limits of all control groups, in bytes.
pub(crate) fn query_available_memory() -> usize {
    let system_bytes = sysinfo::System::new().map_or(FALLBACK_BYTES, |mut system| {
        system.refresh_memory();
        system.available_memory()
    });
    let membership = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let headroom = compute_cgroup_headroom(Path::new("/sys/fs/cgroup"), &membership);
    usize::try_from(system_bytes.min(headroom.unwrap_or(u64::MAX))).unwrap_or(usize::MAX)
}

/// The minimum of limit minus usage over the groups in `membership` and all their ancestors.
///
/// sysinfo compares an ancestor's limit with the leaf's usage, which ignores sibling tasks.
fn compute_cgroup_headroom(mount: &Path, membership: &str) -> Option<u64> {
    let mut headrooms = Vec::new();
    for line in membership.lines() {
        let [_, controllers, group] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
        for interface in &CGROUP_INTERFACES {
            if controllers.split(',').any(|name| name == interface.controller) {
                let groups = Path::new(group.trim_start_matches('/')).ancestors();
                let directories = groups.map(|group| mount.join(interface.controller).join(group));
                headrooms.extend(directories.filter_map(|path| interface.read_headroom(&path)));
            }
        }
    }
    headrooms.into_iter().min()
}

impl CgroupInterface {
    /// `None` for a group that has no limit, or is not visible from inside a container.
    fn read_headroom(&self, directory: &Path) -> Option<u64> {
        let read_file = |name: &str| read_to_string(directory.join(name)).ok();
        let limits =
            self.limit_files.iter().filter_map(|name| read_file(name)?.trim().parse().ok());
        let limit: u64 = limits.min()?;
        let usage = read_file("memory.stat").and_then(|stat| find_value(&stat, self.usage_key));
        Some(limit.saturating_sub(usage.unwrap_or(0)))
    }
}

/// The number that follows `key` on its line of `text`.
fn find_value(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == key).then(|| words.next()?.parse().ok())?
    })
}

/// The bytes that can still be mapped; `None` without a resource limit.
///
/// An allocation above it fails, which aborts the process. Without a limit this costs two system
/// calls, so even small fits check it.
pub(crate) fn query_address_space() -> Option<usize> {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Resource, getrlimit};
        let limits = [(Resource::As, "VmSize:"), (Resource::Data, "VmData:")];
        let headrooms = limits.into_iter().filter_map(|(resource, key)| {
            let limit = getrlimit(resource).current?;
            let used_kibibytes = find_value(&read_to_string("/proc/self/status").ok()?, key)?;
            usize::try_from(limit.saturating_sub(used_kibibytes * 1024)).ok()
        });
        headrooms.min()
    }
    #[cfg(not(target_os = "linux"))]
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compute_headroom(membership: &str, files: &[(&str, &str)]) -> Option<u64> {
        let mount = tempfile::tempdir().unwrap();
        for (name, contents) in files {
            let path = mount.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, contents).unwrap();
        }
        compute_cgroup_headroom(mount.path(), membership)
    }

    #[test]
    fn sibling_tasks_count_against_the_limit_of_their_job() {
        let files = [
            ("job/memory.max", "1000\n"),
            ("job/memory.stat", "anon_thp 1\nanon 700\nfile 250\n"),
            ("job/task/memory.max", "max\n"),
            ("job/task/memory.stat", "anon 100\n"),
        ];
        assert_eq!(compute_headroom("0::/job/task\n", &files), Some(300));
        assert_eq!(compute_headroom("0::/other\n", &files), None);
    }

    #[test]
    fn memory_high_is_a_limit() {
        let files = [("memory.max", "900"), ("memory.high", "500"), ("memory.stat", "anon 100")];
        assert_eq!(compute_headroom("0::/\n", &files), Some(400));
    }

    #[test]
    fn a_version_1_container_sees_its_limit_at_the_root_of_the_mount() {
        let files =
            [("memory/memory.limit_in_bytes", "800"), ("memory/memory.stat", "total_rss 50")];
        assert_eq!(compute_headroom("5:cpu:/a\n4:memory:/docker/1f\n", &files), Some(750));
    }
}
