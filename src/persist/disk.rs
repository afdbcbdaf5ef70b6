//! File reads, and atomic writes that leave the old file intact after a crash or a full disk.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

pub(crate) fn read_file(path: &Path) -> Result<Vec<u8>> {
    require_regular_file(path)
        .and_then(|_| fs::read(path))
        .map_err(|cause| attach_path(path, cause))
}

pub(crate) fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_atomically(path, bytes).map_err(|cause| attach_path(path, cause))
}

/// The payload of an [`Error::Io`] about a file. `source` has the OS error code.
#[derive(Debug, thiserror::Error)]
#[error("{}: {source}", path.display())]
pub(crate) struct FileError {
    pub path: PathBuf,
    pub source: io::Error,
}

fn attach_path(path: &Path, source: io::Error) -> Error {
    io::Error::new(source.kind(), FileError { path: path.into(), source }).into()
}

/// Follows symbolic links from `path`. The target need not exist.
fn resolve_symlinks(path: &Path) -> io::Result<PathBuf> {
    /// Linux's limit, `MAXSYMLINKS`.
    const MAX_SYMLINK_DEPTH: usize = 40;
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_SYMLINK_DEPTH {
        let Ok(next) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(next);
    }
    fs::canonicalize(path)
}

/// Rejects devices and pipes: reading them may never end, and they must not be replaced.
fn require_regular_file(path: &Path) -> io::Result<Metadata> {
    let metadata = fs::metadata(path)?;
    metadata.is_file().then_some(metadata).ok_or_else(|| io::Error::other("not a regular file"))
}

fn replace_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // A symbolic link is preserved, and its target is replaced.
    let path = resolve_symlinks(path)?;
    let old = path.exists().then(|| require_regular_file(&path)).transpose()?;
    let directory = path.parent().unwrap_or(&path);
    // `make_in` applies the umask, whereas tempfile's default mode is 0600.
    let mut new = tempfile::Builder::new().make_in(directory, |path| File::create_new(path))?;
    if let Some(old) = old {
        // Only root can change the owner; other users preserve the group if they belong to it.
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            let set_owner = |owner| fchown(new.as_file(), owner, Some(old.gid()));
            let _ = set_owner(Some(old.uid())).or_else(|_| set_owner(None));
        }
        new.as_file().set_permissions(old.permissions())?;
    }
    new.write_all(bytes)?;
    new.as_file().sync_all()?;
    new.persist(&path)?;
    // Syncing the directory makes the rename durable. Not every platform supports it.
    let _ = File::open(directory).and_then(|directory| directory.sync_all());
    Ok(())
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::{MetadataExt, chown, symlink};

    use super::*;

    #[test]
    fn write_preserves_symlink_and_owner() {
        let directory = tempfile::tempdir().unwrap();
        let (link, file) = (directory.path().join("link"), directory.path().join("file"));
        symlink("file", &link).unwrap();
        write_file(&link, b"one").unwrap();
        // `chown` fails unless the test runs as root; the file then keeps its current owner.
        let _ = chown(&file, Some(1234), Some(5678));
        let owner = || fs::metadata(&file).map(|file| (file.uid(), file.gid())).unwrap();
        let before = owner();
        write_file(&link, b"two").unwrap();
        assert!(link.is_symlink());
        assert_eq!((read_file(&file).unwrap(), owner()), (b"two".to_vec(), before));
    }

    #[test]
    fn io_error_keeps_os_error_code() {
        let directory = tempfile::tempdir().unwrap();
        let Err(Error::Io(error)) = read_file(&directory.path().join("absent")) else { panic!() };
        assert_eq!(
            error.downcast::<FileError>().unwrap().source.raw_os_error(),
            Some(libc::ENOENT)
        );
    }
}
