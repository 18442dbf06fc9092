//! Queues and mutexes. The kernel keeps no list of them, so they are found through their handles.

use std::collections::BTreeSet;

use super::layout::{self, Layout};
use crate::base::{Span, word_of};
use crate::program::image::Image;
use crate::program::rtos::fields::Field;
use crate::program::rtos::{Mutex, OBJECT_LIMIT, Object, Queue, Ram, Survey, Wait};

/// A larger variable is a buffer or a stack, where a handle is only a leftover.
const HOLDER_LIMIT: u32 = 256;

/// All three are one structure to the kernel.
pub(super) enum Found {
    Queue(Queue),
    Mutex(Mutex),
    Semaphore(Object),
}

impl Layout {
    /// Those that a task waits for, that are registered, or whose handle is in one of `symbols`.
    pub(super) fn add_objects(&self, survey: &mut Survey, symbols: &[(String, Span)], ram: &Ram, image: &Image) {
        let Some(queue) = &self.queue else { return };
        let holders = symbols.iter().map(|(_, span)| *span).filter(|span| span.len <= HOLDER_LIMIT);
        let holders = holders.chain(self.registry.as_ref().map(|registry| registry.span));
        let words = holders.filter_map(|span| ram.at_hand(span)).flat_map(|bytes| bytes.chunks(4)).map(word_of);
        let mut handles: BTreeSet<u32> = words.filter(|&word| self.is_object(queue, word, ram)).collect();
        handles.extend(survey.tasks.iter().filter_map(|task| match &task.wait {
            Some(Wait::Mutex { object, .. } | Wait::Queue { object, .. }) => Some(object.address),
            _ => None,
        }));
        for address in handles.into_iter().take(2 * OBJECT_LIMIT) {
            match self.object_at(queue, address, ram, image) {
                Some(Found::Queue(queue)) => survey.queues.push(queue),
                Some(Found::Mutex(mutex)) => survey.mutexes.push(mutex),
                Some(Found::Semaphore(_)) | None => {}
            }
        }
    }

    pub(super) fn object_at(&self, queue: &layout::Queue, address: u32, ram: &Ram, image: &Image) -> Option<Found> {
        let bytes = ram.structure(Span::new(address, queue.size))?;
        let object = Object { address, name: self.registered_name(address, ram, image) };
        let (items, capacity) = (queue.items.number(bytes), queue.capacity.number(bytes));
        Some(match (queue.item_size.number(bytes), queue.head.pointer(bytes), queue.holder) {
            (0, 0, Some(holder)) => Found::Mutex(Mutex::new(object, holder.pointer(bytes))),
            (0, ..) => Found::Semaphore(object),
            _ => Found::Queue(Queue { object, items, capacity }),
        })
    }

    /// Any word may be taken for a handle, so only memory that has been read anyway is looked at.
    fn is_object(&self, queue: &layout::Queue, address: u32, ram: &Ram) -> bool {
        let Some(bytes) = ram.at_hand(Span::new(address, queue.size)) else { return false };
        let is_list = |list: Field| {
            let (end, list) = (address.wrapping_add(list.offset() + self.list.end.offset()), list.bytes(bytes));
            let is_empty = self.list.first.pointer(list) == end;
            self.list.end_value.number(list) == self.list.end_value.most()
                && is_empty == (self.list.count.number(list) == 0)
        };
        is_list(queue.senders)
            && is_list(queue.receivers)
            && queue.items.number(bytes) <= queue.capacity.number(bytes)
            && !self.is_freed(address, ram)
    }

    fn registered_name(&self, handle: u32, ram: &Ram, image: &Image) -> Option<String> {
        let registry = self.registry.as_ref()?;
        let mut entries = ram.settled(registry.span)?.chunks(registry.entry_size as usize);
        ram.name_at(registry.name.pointer(entries.find(|entry| registry.handle.pointer(entry) == handle)?), image)
    }
}
