//! Between the form in which an API version shows an object and the one in which it is stored.

use std::borrow::Cow;

use serde_json::Value;

use super::{Conversion, Form, Kind, autoscaling, defaults, event};
use crate::fake::{
    base::Failure,
    schema::{Nulls, Schema},
    types::{AUTOSCALER, EVENT},
};

impl Kind {
    pub(crate) fn to_storage(&self, value: &mut Value) -> Result<(), Failure> {
        match &self.conversion {
            None => {}
            Some(Conversion::Webhook {
                converter,
                stored_as,
                stored_schema,
            }) => {
                let converted = converter.convert(value, &self.kind, &self.api_version, stored_as);
                *value = converted.map_err(|why| self.conversion_failure(&why))?;
                fit(stored_schema, value);
            }
            Some(Conversion::Event) => {
                event::to_core(value);
                EVENT.normalize(value);
            }
            Some(Conversion::Autoscaler) => {
                autoscaling::to_v2(value);
                AUTOSCALER.normalize(value);
                defaults::fill(&AUTOSCALER, value);
            }
            Some(Conversion::Schema(stored)) => fit(stored, value),
        }
        Ok(())
    }

    /// Fails if a request in this API version needs a conversion webhook that is down.
    pub(crate) fn check_webhook(&self) -> Result<(), Failure> {
        match &self.conversion {
            Some(Conversion::Webhook { converter, .. }) => converter
                .check_reachable()
                .map_err(|why| self.conversion_failure(&why)),
            _ => Ok(()),
        }
    }

    /// Ask this before an object is served. [`to_served`](Self::to_served) cannot fail, and gives one
    /// that does not convert as it is.
    pub(crate) fn check_convertible(&self, stored: &Value) -> Result<(), Failure> {
        if let Some(Conversion::Webhook {
            converter,
            stored_as,
            ..
        }) = &self.conversion
        {
            let converted = converter.convert(stored, &self.kind, stored_as, &self.api_version);
            converted.map_err(|why| self.conversion_failure(&why))?;
        }
        Ok(())
    }

    fn conversion_failure(&self, why: &str) -> Failure {
        Failure::unclassified(format!(
            "conversion webhook for {}, Kind={} failed: {why}",
            self.api_version, self.kind
        ))
    }

    pub(crate) fn to_served<'a>(&self, stored: &'a Value) -> Cow<'a, Value> {
        let Some(conversion) = &self.conversion else {
            return Cow::Borrowed(stored);
        };
        let mut value = stored.clone();
        match conversion {
            Conversion::Event => event::from_core(&mut value),
            Conversion::Autoscaler => autoscaling::from_v2(&mut value),
            Conversion::Webhook {
                converter,
                stored_as,
                ..
            } => {
                value = converter
                    .convert(stored, &self.kind, stored_as, &self.api_version)
                    .unwrap_or(value);
            }
            Conversion::Schema(_) => {}
        }
        match &self.form {
            Form::Builtin(of) => of.normalize(&mut value),
            Form::Custom(schema) => fit(schema, &mut value),
        }
        Cow::Owned(value)
    }

    /// Gives a stored form the zero values that Go would, and no others. Without that, JSON and
    /// protobuf would show it differently.
    pub(crate) fn normalize(&self, stored: &mut Value) {
        match (&self.conversion, &self.form) {
            (Some(Conversion::Event), _) => EVENT.normalize(stored),
            (Some(Conversion::Autoscaler), _) => AUTOSCALER.normalize(stored),
            (_, Form::Builtin(of)) => of.normalize(stored),
            (_, Form::Custom(_)) => {}
        }
    }
}

fn fit(schema: &Schema, value: &mut Value) {
    schema.prune_resource(value, Nulls::Drop, &mut Vec::new());
    schema.fill_defaults(value);
}
