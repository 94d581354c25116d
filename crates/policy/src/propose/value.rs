//! The values of the model.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

use serde_json::Value;

use crate::cel::{Input, Tree};
use crate::trace::Mark;

/// A quantity, a duration and a time are numbers here, and a URL or an address is its text.
#[derive(Clone, Debug)]
pub(super) enum Data<'w> {
    Json(Cow<'w, Value>),
    /// A list that an expression has made. Its items are not copied until it is needed as a whole.
    Made(Rc<(Vec<Data<'w>>, OnceCell<Value>)>),
    /// `optional.none()`.
    Absent,
    Error,
    /// The model does not know the function.
    Unknown,
}

/// Whether another request of the same target could give another value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Grip {
    Fixed,
    /// It is a whole input, of which only some fields can change.
    Whole(Input),
    Open,
}

#[derive(Clone, Debug)]
pub(super) struct Guess<'w> {
    pub data: Data<'w>,
    pub grip: Grip,
}

/// A field of an input.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub input: Input,
    pub pointer: String,
}

/// Where an item comes from, and so how it can be changed.
#[derive(Clone, Default)]
pub(super) enum Origin<'w> {
    #[default]
    Unknown,
    At(Place),
    /// It is a key of the map there.
    Key(Place),
    /// It is the value of this expression.
    Made(Tree, Rc<[Item<'w>]>),
    /// It is at this index of a list that a function has made.
    Piece(Tree, Rc<[Item<'w>]>, usize),
}

/// What a macro's name stands for.
#[derive(Clone)]
pub(super) struct Item<'w> {
    pub guess: Guess<'w>,
    pub origin: Origin<'w>,
    /// For a key, the map's value. For an item of a list, its index.
    pub partner: Option<Data<'w>>,
    pub is_a_key: bool,
    /// It is not in the list yet.
    pub is_spare: bool,
    /// The test of a `filter` that keeps it out.
    pub filtered_by: Option<(Tree, Rc<[Item<'w>]>)>,
}

impl Place {
    pub(super) fn child(&self, key: &str) -> Self {
        Self { input: self.input, pointer: fencecheck_kinds::child(&self.pointer, key) }
    }
}

impl<'w> Item<'w> {
    pub(super) fn new(data: Data<'w>, grip: Grip) -> Self {
        Self {
            guess: Guess { data, grip },
            origin: Origin::Unknown,
            partner: None,
            is_a_key: false,
            is_spare: false,
            filtered_by: None,
        }
    }

    pub(super) fn spare(origin: Origin<'w>) -> Self {
        Self {
            is_a_key: matches!(origin, Origin::Key(_)),
            origin,
            is_spare: true,
            ..Self::new(Data::Error, Grip::Open)
        }
    }
}

impl Grip {
    pub(super) fn and(self, other: Self) -> Self {
        if self == Self::Fixed && other == Self::Fixed { Self::Fixed } else { Self::Open }
    }
}

impl<'w> Data<'w> {
    pub(super) fn of(value: impl Into<Value>) -> Self {
        Self::Json(Cow::Owned(value.into()))
    }

    pub(super) fn json(&self) -> Option<&Value> {
        match self {
            Self::Json(value) => Some(value),
            Self::Made(list) => Some(list.1.get_or_init(|| list.0.iter().filter_map(Self::json).cloned().collect())),
            _ => None,
        }
    }

    pub(super) fn item(&self, at: usize) -> Option<Self> {
        if let Self::Made(list) = self { list.0.get(at).cloned() } else { self.below(at) }
    }

    pub(super) fn list(items: Vec<Self>) -> Self {
        match items.iter().all(|item| !matches!(item, Self::Error | Self::Unknown)) {
            true => Self::Made(Rc::new((items, OnceCell::new()))),
            false if items.iter().any(|item| matches!(item, Self::Error)) => Self::Error,
            false => Self::Unknown,
        }
    }

    pub(super) fn items(&self) -> Option<Vec<Self>> {
        match self {
            Self::Made(list) => Some(list.0.clone()),
            _ => (0..self.json()?.as_array()?.len()).map(|at| self.below(at)).collect(),
        }
    }

    /// CEL writes a field that has a keyword's name between underscores.
    pub(super) fn field(&self, name: &str) -> Option<Self> {
        self.below(name).or_else(|| self.below(name.strip_prefix("__")?.strip_suffix("__")?))
    }

    pub(super) fn below(&self, index: impl serde_json::value::Index) -> Option<Self> {
        match self {
            Self::Json(Cow::Borrowed(value)) => value.get(index).map(Cow::Borrowed).map(Self::Json),
            _ => self.json()?.get(index).cloned().map(Self::of),
        }
    }

    pub(super) fn mark(&self) -> Mark {
        match self {
            Self::Unknown => Mark::Unknown,
            _ => self.json().and_then(Value::as_bool).map_or(Mark::Error, Mark::Is),
        }
    }

    pub(super) fn of_mark(mark: Mark) -> Self {
        match mark {
            Mark::Is(value) => Self::of(value),
            Mark::Error => Self::Error,
            Mark::Unknown => Self::Unknown,
        }
    }
}

impl<'w> Guess<'w> {
    /// The items of a list or the keys of a map.
    pub(super) fn entries(&self) -> Option<Vec<Item<'w>>> {
        let (data, grip) = (&self.data, self.grip.and(Grip::Fixed));
        let item = |(at, data): (usize, Data<'w>)| Item { partner: Some(Data::of(at)), ..Item::new(data, grip) };
        let key =
            |key: &String| Item { partner: data.below(key), is_a_key: true, ..Item::new(Data::of(key.as_str()), grip) };
        let items = data.items().map(|items| items.into_iter().enumerate().map(item).collect());
        items.or_else(|| Some(data.json()?.as_object()?.keys().map(key).collect()))
    }
}

pub(super) fn are_equal(one: &Value, other: &Value) -> bool {
    one == other || one.as_f64().is_some_and(|number| Some(number) == other.as_f64())
}

/// A whole number stays one.
pub(super) fn number(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() < 9e18 { (value as i64).into() } else { value.into() }
}
