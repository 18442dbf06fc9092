//! What a blocked task waits for. The kernel records only the list that the task is on.

use super::layout::{Layout, Queue};
use super::objects::Found;
use crate::base::Span;
use crate::program::image::Image;
use crate::program::rtos::{Object, Ram, Wait};

const WAITING_FOR_NOTIFICATION: u8 = 1;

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
        Some(match self.object_at(queue, address, ram, image)? {
            Found::Mutex(mutex) => mutex.wait(),
            Found::Semaphore(object) => Wait::Semaphore(object),
            Found::Queue(queue) => queue.wait(to_send),
        })
    }
}
