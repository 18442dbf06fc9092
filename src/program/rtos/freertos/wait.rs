//! What a blocked task waits for. The kernel records only the list that the task is on.

use super::layout::{Layout, Queue};
use super::text;
use crate::base::Span;
use crate::program::image::Image;
use crate::program::rtos::{Object, Ram, Wait};

const WAITING_FOR_NOTIFICATION: u8 = 1;
const NAME_LIMIT: u32 = 48;

impl Layout {
    /// `None` for a task that waits for no event.
    pub(super) fn wait_of(&self, tcb: &[u8], ram: &Ram, image: &Image) -> Option<Wait> {
        let item = &self.tcb.event_item;
        let list = item.container.pointer(tcb);
        if list == 0 {
            let states = self.tcb.notify_state?.bytes(tcb);
            return states.contains(&WAITING_FOR_NOTIFICATION).then_some(Wait::Notification);
        }
        // An event group sets the top bit of the item's value, and keeps its flags in the top byte.
        let (value, most) = (item.value.number(tcb), item.value.most());
        let known = match value > most >> 1 {
            true => self
                .event_waiters
                .and_then(|waiters| list.checked_sub(waiters.offset()))
                .map(|address| Wait::Events { object: Object { address, name: None }, bits: value & most >> 8 }),
            false => self.queue.as_ref().and_then(|queue| self.queue_wait(queue, list, ram, image)),
        };
        Some(known.unwrap_or(Wait::Other(list)))
    }

    /// `list` is a queue's senders or its receivers. Only the right guess finds two lists in place.
    fn queue_wait(&self, queue: &Queue, list: u32, ram: &Ram, image: &Image) -> Option<Wait> {
        let guess = |to_send: bool| {
            let address = list.checked_sub(if to_send { queue.senders } else { queue.receivers }.offset())?;
            let is_list = |offset: u32| {
                let list = address.checked_add(offset).and_then(|at| ram.structure(Span::new(at, self.list.size)));
                list.is_some_and(|list| self.list.end_value.number(list) == self.list.end_value.most())
            };
            (is_list(queue.senders.offset()) && is_list(queue.receivers.offset())).then_some((address, to_send))
        };
        let (address, to_send) = guess(false).xor(guess(true))?;
        let bytes = ram.structure(Span::new(address, queue.size))?;
        let object = Object { address, name: self.registered_name(address, ram, image) };
        Some(match (queue.item_size.number(bytes), queue.head.pointer(bytes), queue.holder) {
            (0, 0, Some(holder)) => Wait::Mutex { object, holder: holder.pointer(bytes) },
            (0, ..) => Wait::Semaphore(object),
            _ => Wait::Queue {
                object,
                to_send,
                items: queue.items.number(bytes),
                capacity: queue.capacity.number(bytes),
            },
        })
    }

    fn registered_name(&self, handle: u32, ram: &Ram, image: &Image) -> Option<String> {
        let registry = self.registry.as_ref()?;
        let mut entries = ram.settled(registry.span)?.chunks(registry.entry_size as usize);
        let name = registry.name.pointer(entries.find(|entry| registry.handle.pointer(entry) == handle)?);
        let byte = |at| ram.at_hand(Span::new(at, 1)).and_then(|byte| byte.first().copied()).or(image.bytes.byte(at));
        let bytes: Vec<u8> = (name..name.saturating_add(NAME_LIMIT)).map_while(byte).collect();
        Some(text(&bytes)).filter(|text| name != 0 && !text.is_empty())
    }
}
