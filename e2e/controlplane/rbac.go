package controlplane

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Grant lets a user apply the verbs to a resource in one namespace, or in all
// if it is empty. Both Grant and revoke wait until the API server acts on the
// change. Revoking does not end a watch that is already open.
func (c *ControlPlane) Grant(ctx context.Context, user, namespace string, resource schema.GroupResource, verbs ...string) (revoke func(context.Context) error, err error) {
	rbac := c.client.RbacV1()
	meta := metav1.ObjectMeta{Name: "grant-" + strings.ToLower(rand.Text())}
	// A verb of its own tells this grant from others that overlap it.
	marker := meta.Name
	role := &rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{
		APIGroups: []string{resource.Group},
		Resources: []string{resource.Resource},
		Verbs:     append([]string{marker}, verbs...),
	}}}
	if _, err := rbac.ClusterRoles().Create(ctx, role, metav1.CreateOptions{}); err != nil {
		return nil, err
	}

	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}}
	ref := rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name}
	unbind := rbac.ClusterRoleBindings().Delete
	if namespace == "" {
		binding := &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: ref}
		_, err = rbac.ClusterRoleBindings().Create(ctx, binding, metav1.CreateOptions{})
	} else {
		unbind = rbac.RoleBindings(namespace).Delete
		binding := &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: ref}
		_, err = rbac.RoleBindings(namespace).Create(ctx, binding, metav1.CreateOptions{})
	}
	if err != nil {
		return nil, err
	}

	access := &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: marker, Group: resource.Group, Resource: resource.Resource}
	if err := c.awaitAccess(ctx, user, access, true); err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		err := errors.Join(
			unbind(ctx, meta.Name, metav1.DeleteOptions{}),
			rbac.ClusterRoles().Delete(ctx, meta.Name, metav1.DeleteOptions{}),
		)
		if err != nil {
			return err
		}
		return c.awaitAccess(ctx, user, access, false)
	}, nil
}

func (c *ControlPlane) awaitAccess(ctx context.Context, user string, access *authorizationv1.ResourceAttributes, allowed bool) error {
	request := &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: access},
	}
	return eventually(ctx, "the rights of "+user+" to change", func(ctx context.Context) error {
		review, err := c.client.AuthorizationV1().SubjectAccessReviews().Create(ctx, request, metav1.CreateOptions{})
		if err == nil && review.Status.Allowed != allowed {
			return fmt.Errorf("allowed is still %t", review.Status.Allowed)
		}
		return err
	})
}
