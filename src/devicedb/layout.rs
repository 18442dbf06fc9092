//! Main flash as banks of sectors. One device ID has several layouts, by size and by option bits.

use crate::base::Span;

/// The masked register has this value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RegisterTest {
    pub address: u32,
    pub mask: u32,
    pub value: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Layout {
    /// The sectors of each bank, in order.
    pub banks: Vec<Vec<Span>>,
    /// It applies if every test of one of these holds.
    pub modes: Vec<Vec<RegisterTest>>,
    /// ST's programmer counts data EEPROM or data flash among the banks, so its mass erase may take them too.
    pub has_data_banks: bool,
}

impl Layout {
    /// Banks that follow one another from `origin`, each as counts and sizes of sectors.
    pub(super) fn contiguous(origin: u32, banks: &[&[(u32, u32)]]) -> Self {
        let mut next = origin;
        let mut sectors = |runs: &&[(u32, u32)]| {
            let sizes = runs.iter().flat_map(|&(count, size)| (0..count).map(move |_| size));
            let place = |size| {
                next += size;
                Span::new(next - size, size)
            };
            sizes.map(place).collect()
        };
        Self { banks: banks.iter().map(&mut sectors).collect(), modes: vec![Vec::new()], has_data_banks: false }
    }

    pub fn sectors(&self) -> impl Iterator<Item = Span> + '_ {
        self.banks.iter().flatten().copied()
    }

    /// The addresses that are flash.
    pub fn ranges(&self) -> Vec<Span> {
        Span::merge(self.sectors(), 0)
    }

    pub fn size(&self) -> u64 {
        self.sectors().map(|sector| u64::from(sector.len)).sum()
    }

    /// A register that was not read rules nothing out.
    pub fn may_apply(&self, register: impl Fn(u32) -> Option<u32>) -> bool {
        let may_hold = |test: &RegisterTest| register(test.address).is_none_or(|word| word & test.mask == test.value);
        self.modes.iter().any(|tests| tests.iter().all(may_hold))
    }

    /// A smaller part that lacks the last sectors.
    fn cut_at_end(&self, size: u32) -> Option<Self> {
        let mut left = size;
        let banks = self.banks.iter().map(|bank| take(bank, &mut left)).filter(|bank| !bank.is_empty()).collect();
        (left == 0).then(|| Self { banks, ..self.clone() })
    }

    /// A smaller part that lacks the end of each bank, which leaves a gap between them.
    fn cut_in_each_bank(&self, size: u32) -> Option<Self> {
        let share = size.checked_div(self.banks.len() as u32)?;
        let banks = self.banks.iter().map(|bank| take(bank, &mut { share })).collect();
        Some(Self { banks, ..self.clone() }).filter(|cut| cut.size() == u64::from(size))
    }
}

/// The first sectors, for as long as `room` lasts.
fn take(bank: &[Span], room: &mut u32) -> Vec<Span> {
    bank.iter().copied().take_while(|sector| room.checked_sub(sector.len).map(|left| *room = left).is_some()).collect()
}

/// The layouts that a chip with `size` bytes can have. Often only a larger part is described, and then where its
/// second bank goes is open, unless it is known that `banks_stay_put`.
pub(super) fn of_size(described: &[Layout], size: u32, banks_stay_put: bool) -> Vec<Layout> {
    let nearest = described.iter().map(Layout::size).filter(|&bytes| bytes >= size.into()).min();
    let cut = |layout: &Layout| match (layout.cut_in_each_bank(size), layout.cut_at_end(size)) {
        (Some(apart), _) if banks_stay_put => vec![apart],
        (Some(apart), Some(joined)) if apart == joined => vec![joined],
        (apart, joined) => apart.into_iter().chain(joined).collect(),
    };
    described.iter().filter(|layout| Some(layout.size()) == nearest).flat_map(cut).collect()
}
