//! The arguments of a held call, read out of the process that is making it.

use std::cell::RefCell;
use std::io::{IoSlice, IoSliceMut};

use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;
use shimgate_engine::text;
use shimgate_gate::sys::seccomp::Notice;

/// A piece is no larger than a page, so it is readable as a whole or not at all.
const PIECE: usize = 4096;
const MOST_PIECES: usize = 64;
/// This is more than the kernel takes for arguments and variables together.
const MOST_BYTES: usize = 8 << 20;

pub struct Memory {
    pid: Pid,
    pointer_bytes: usize,
    pieces: RefCell<Vec<Piece>>,
}

/// A part of the memory that has been read.
struct Piece {
    start: usize,
    bytes: Vec<u8>,
}

impl Memory {
    pub fn of(pid: u32, notice: Option<&Notice>) -> Memory {
        let pointer_bytes = notice.map_or(size_of::<usize>(), |notice| notice.pointer_bytes);
        let memory = Memory { pid: Pid::from_raw(pid as i32), pointer_bytes, pieces: RefCell::default() };
        // Both are always needed, and one call is cheaper than two. Whatever fails here is tried again when it is used.
        if let Some(notice) = notice.filter(|notice| notice.access.is_none()) {
            let mut starts = [notice.argv, notice.path].map(|at| at as usize / PIECE * PIECE).to_vec();
            starts.dedup();
            let _ = memory.fetch(&starts);
        }
        memory
    }

    /// Fails if not even the first piece can be read.
    fn fetch(&self, starts: &[usize]) -> nix::Result<()> {
        let mut new = Vec::from_iter(starts.iter().map(|&start| Piece { start, bytes: vec![0; PIECE] }));
        let from = Vec::from_iter(starts.iter().map(|&base| RemoteIoVec { base, len: PIECE }));
        let mut into = Vec::from_iter(new.iter_mut().map(|piece| IoSliceMut::new(&mut piece.bytes)));
        let length = process_vm_readv(self.pid, &mut into, &from)?;
        let mut pieces = self.pieces.borrow_mut();
        if pieces.len() >= MOST_PIECES {
            pieces.clear();
        }
        pieces.extend(new.into_iter().take(length / PIECE));
        Ok(())
    }

    /// The index of the piece that begins at `start`, which is read if it has not been.
    fn piece_at(&self, start: usize) -> nix::Result<usize> {
        let find = || self.pieces.borrow().iter().rposition(|piece| piece.start == start);
        if let Some(at) = find() {
            return Ok(at);
        }
        self.fetch(&[start])?;
        find().ok_or(Errno::EFAULT)
    }

    /// Shows `take` the bytes from `address` on, a piece at a time, until it says that it has enough.
    fn scan(&self, mut address: usize, mut take: impl FnMut(&[u8]) -> bool) -> nix::Result<()> {
        for _ in 0..MOST_BYTES / PIECE {
            let start = address - address % PIECE;
            let at = self.piece_at(start)?;
            if take(&self.pieces.borrow()[at].bytes[address - start..]) {
                return Ok(());
            }
            address = start.checked_add(PIECE).ok_or(Errno::EFAULT)?;
        }
        Err(Errno::E2BIG)
    }

    pub fn bytes(&self, address: u64, length: usize) -> nix::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.scan(address as usize, |piece| {
            bytes.extend_from_slice(&piece[..piece.len().min(length - bytes.len())]);
            bytes.len() == length
        })?;
        Ok(bytes)
    }

    /// A number of `width` bytes.
    pub fn number(&self, address: u64, width: usize) -> nix::Result<u64> {
        let mut bytes = [0; 8];
        bytes[..width].copy_from_slice(&self.bytes(address, width)?);
        Ok(u64::from_le_bytes(bytes))
    }

    /// The pointer, or the size, that is word `index` of the structure at `address`.
    pub fn word(&self, address: u64, index: usize) -> nix::Result<u64> {
        self.number(self.offset(address, index), self.pointer_bytes)
    }

    /// Where that word is.
    pub fn offset(&self, address: u64, index: usize) -> u64 {
        address.wrapping_add((index * self.pointer_bytes) as u64)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> nix::Result<()> {
        let to = RemoteIoVec { base: address as usize, len: bytes.len() };
        let written = process_vm_writev(self.pid, &[IoSlice::new(bytes)], &[to])?;
        if written == bytes.len() { Ok(()) } else { Err(Errno::EFAULT) }
    }

    pub fn string(&self, address: u64) -> nix::Result<String> {
        let mut bytes = Vec::new();
        self.scan(address as usize, |piece| {
            let end = std::ffi::CStr::from_bytes_until_nul(piece).ok().map(|string| string.count_bytes());
            bytes.extend_from_slice(&piece[..end.unwrap_or(piece.len())]);
            end.is_some()
        })?;
        Ok(text::from_bytes(&bytes))
    }

    /// A null-terminated array of strings, or a null pointer.
    pub fn strings(&self, mut address: u64) -> nix::Result<Vec<String>> {
        let width = self.pointer_bytes;
        let mut strings = Vec::new();
        let mut total = 0;
        while address != 0 {
            let mut pointer = [0; 8];
            let mut filled = 0;
            self.scan(address as usize, |piece| {
                let count = piece.len().min(width - filled);
                pointer[filled..filled + count].copy_from_slice(&piece[..count]);
                filled += count;
                filled == width
            })?;
            if pointer == [0; 8] {
                break;
            }
            let string = self.string(u64::from_le_bytes(pointer))?;
            total = total + string.len() + width;
            address = address.wrapping_add(width as u64);
            if total > MOST_BYTES {
                return Err(Errno::E2BIG);
            }
            strings.push(string);
        }
        Ok(strings)
    }
}
